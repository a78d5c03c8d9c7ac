#include "io/runtime/job.h"

#include <pthread.h>

#include "base/units.h"
#include "io/runtime/runtime.h"

#define IDLE_THREAD_LIFE_US (10 * SECOND)

struct job_pool {
    pthread_mutex_t lock;
    pthread_cond_t work;
    pthread_cond_t exit;
    struct job *jobs;
    size_t job_count;
    size_t thread_count;
    size_t idle_count;
    bool closing;
    /* Each thread that ends joins the one before it. Libraries clean up as a thread ends, which
     * must be over before the process exits. */
    pthread_t last_ended;
    bool any_ended;
};

static struct timespec time_after(int64_t delay_us)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    int64_t due_us = time.tv_sec * SECOND + time.tv_nsec / 1000 + delay_us;
    return (struct timespec){due_us / SECOND, due_us % SECOND * 1000};
}

/* Called and returns with the lock held. Null tells the thread to end. */
static struct job *await_job(struct job_pool *pool)
{
    struct timespec deadline = time_after(IDLE_THREAD_LIFE_US);
    pool->idle_count++;
    while (!pool->jobs && !pool->closing &&
           pthread_cond_clockwait(&pool->work, &pool->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    pool->idle_count--;
    struct job *job = pool->jobs;
    if (job) {
        pool->jobs = job->next;
        pool->job_count--;
    }
    return job;
}

static void *serve(void *argument)
{
    struct job_pool *pool = argument;
    pthread_setname_np(pthread_self(), "baton-pool");
    pthread_mutex_lock(&pool->lock);
    for (struct job *job; (job = await_job(pool));) {
        pthread_mutex_unlock(&pool->lock);
        job->run(job);
        pthread_mutex_lock(&pool->lock);
        job->ran = true;
        if (job->done && !job->abandoned) {
            core_post(job->core, &job->task);
            continue;
        }
        pthread_mutex_unlock(&pool->lock);
        job->discard(job);
        pthread_mutex_lock(&pool->lock);
    }
    pthread_t previous = pool->last_ended;
    bool has_previous = pool->any_ended;
    pool->last_ended = pthread_self();
    pool->any_ended = true;
    pool->thread_count--;
    pthread_cond_signal(&pool->exit);
    pthread_mutex_unlock(&pool->lock);
    if (has_previous)
        pthread_join(previous, NULL);
    return NULL;
}

static void report(struct task *task)
{
    struct job *job = container_of(task, struct job, task);
    job->done(job);
}

void job_start(struct core *core, struct job *job)
{
    struct job_pool *pool = runtime_of(core)->jobs;
    job->core = core;
    job->task.run = report;
    pthread_mutex_lock(&pool->lock);
    job->next = pool->jobs;
    pool->jobs = job;
    if (++pool->job_count > pool->idle_count) {
        pthread_t thread;
        invariant(pthread_create(&thread, NULL, serve, pool) == 0);
        pool->thread_count++;
    }
    pthread_cond_signal(&pool->work);
    pthread_mutex_unlock(&pool->lock);
}

void job_abandon(struct job *job)
{
    struct job_pool *pool = runtime_of(job->core)->jobs;
    pthread_mutex_lock(&pool->lock);
    job->abandoned = true;
    bool ran = job->ran;
    pthread_mutex_unlock(&pool->lock);
    if (ran) {
        core_withdraw(job->core, &job->task);
        job->discard(job);
    }
}

struct job_pool *job_pool_create(void)
{
    struct job_pool *pool = allocate(sizeof *pool);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work, NULL);
    pthread_cond_init(&pool->exit, NULL);
    return pool;
}

bool job_pool_destroy(struct job_pool *pool, int64_t wait_us)
{
    struct timespec deadline = time_after(wait_us);
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->work);
    while (pool->thread_count &&
           pthread_cond_clockwait(&pool->exit, &pool->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    bool idle = pool->thread_count == 0;
    pthread_mutex_unlock(&pool->lock);
    if (idle) {
        if (pool->any_ended)
            pthread_join(pool->last_ended, NULL);
        pthread_cond_destroy(&pool->work);
        pthread_cond_destroy(&pool->exit);
        pthread_mutex_destroy(&pool->lock);
        free(pool);
    }
    return idle;
}
