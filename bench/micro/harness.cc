#include "bench/micro/harness.h"

#include <benchmark/benchmark.h>

static void measure(benchmark::State &state, const micro *subject)
{
    const size_t count = 100000;
    while (state.KeepRunningBatch(count))
        subject->run(count);
    state.SetItemsProcessed(state.iterations());
}

int main(int count, char **arguments)
{
    for (const micro *list : {ring_micros, routing_micros, row_micros})
        for (const micro *subject = list; subject->name; subject++)
            benchmark::RegisterBenchmark(subject->name, measure, subject)
                ->UseRealTime(); // NOLINT: Google Benchmark owns it
    benchmark::Initialize(&count, arguments);
    if (benchmark::ReportUnrecognizedArguments(count, arguments))
        return 2;
    benchmark::RunSpecifiedBenchmarks();
    return 0;
}
