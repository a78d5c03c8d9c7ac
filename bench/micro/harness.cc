#include "bench/micro/harness.h"

#include <benchmark/benchmark.h>

class Measurement : public benchmark::Fixture
{
  public:
    explicit Measurement(const micro &subject) : run(subject.run)
    {
        SetName(subject.name);
    }

  private:
    void BenchmarkCase(benchmark::State &state) override
    {
        const size_t count = 100000;
        while (state.KeepRunningBatch(count))
            run(count);
        state.SetItemsProcessed(state.iterations());
    }

    void (*run)(size_t count);
};

void micro_add_conversion(const char *name, const micro_conversion *conversion)
{
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library takes it over
    benchmark::RegisterBenchmark(name, [conversion](benchmark::State &state) {
        while (state.KeepRunning())
            conversion->run(conversion);
        const auto rate = benchmark::Counter::kIsIterationInvariantRate;
        state.counters["json_bytes"] = {static_cast<double>(conversion->json_bytes), rate};
        state.counters["wire_bytes"] = {static_cast<double>(conversion->wire_bytes), rate};
    });
}

int main(int count, char **arguments)
{
    for (const micro *list : {ring_micros, routing_micros, row_micros})
        for (const micro *subject = list; subject->name; subject++)
            // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library takes it over
            benchmark::internal::RegisterBenchmarkInternal(
                (new Measurement(*subject))->UseRealTime());
    add_serializer_micros();
    add_compressor_micros();
    benchmark::Initialize(&count, arguments);
    if (benchmark::ReportUnrecognizedArguments(count, arguments))
        return 2;
    benchmark::RunSpecifiedBenchmarks();
    return 0;
}
