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

int main(int count, char **arguments)
{
    for (const micro *list : {ring_micros, routing_micros, row_micros})
        for (const micro *subject = list; subject->name; subject++)
            // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library takes it over
            benchmark::internal::RegisterBenchmarkInternal(
                (new Measurement(*subject))->UseRealTime());
    benchmark::Initialize(&count, arguments);
    if (benchmark::ReportUnrecognizedArguments(count, arguments))
        return 2;
    benchmark::RunSpecifiedBenchmarks();
    return 0;
}
