// Runs a grid one block at a time, and a block's threads as fibers that switch only at barriers and
// warp operations. A fiber whose thread ends takes the next one, so kernels without barriers never switch.
// Odd blocks run their threads in reverse order, which exposes most missing barriers.
#pragma once
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

struct uint3 { unsigned x, y, z; };
using dim3 = uint3;
static uint3 threadIdx, blockIdx, blockDim, gridDim;

#if defined(__x86_64__) && defined(__ELF__)
using Context = void*;
extern "C" __attribute__((visibility("hidden"))) void switch_context(Context* from, Context* to);
asm(".pushsection .text\n"
    "switch_context: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov (%rsi), %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n"
    ".popsection");
static void make_context(Context* context, char* stack, size_t bytes, void (*entry)()) {
    void** top = (void**)(stack + bytes);
    top[-1] = nullptr;
    top[-2] = (void*)entry;
    *context = top - 8;
}
#else
#include <ucontext.h>
using Context = ucontext_t;
static void switch_context(Context* from, Context* to) { swapcontext(from, to); }
static void make_context(Context* context, char* stack, size_t bytes, void (*entry)()) {
    getcontext(context);
    context->uc_stack = {};
    context->uc_stack.ss_sp = stack;
    context->uc_stack.ss_size = bytes;
    makecontext(context, entry, 0);
}
#endif

extern "C" __attribute__((weak, visibility("hidden"))) char __start_shared_memory[], __stop_shared_memory[];

namespace emulator {

constexpr int MAX_THREADS = 1024;
// Not a power of two, so that the stacks' tops spread over the cache.
constexpr size_t STACK_BYTES = (128 << 10) + 320;

struct Thread {
    Context context;
    uint3 index;
    unsigned mask, ballot;
    int source;
    uint64_t offered, received;
};
struct Warp { unsigned alive, waiting; };

static Thread threads[MAX_THREADS];
static Warp warps[MAX_THREADS / 32];
static int ready[MAX_THREADS], ready_count;
static int thread_count, started, alive, fibers, current, at_barrier, votes, barrier_votes;
static bool reversed, waits_at_barrier[MAX_THREADS];
static Context host;
static char* stacks;
static void (*body)();
static const char* fault;

static void run_threads();

// Leave the running fiber for a released thread, a new fiber or, when nothing can run, the host.
static void suspend(Context* from) {
    if (ready_count) {
        current = ready[--ready_count];
        threadIdx = threads[current].index;
        if (from != &threads[current].context) switch_context(from, &threads[current].context);
    } else if (started < thread_count) {
        static Context fresh;
        make_context(&fresh, stacks + STACK_BYTES * fibers++, STACK_BYTES, run_threads);
        switch_context(from, &fresh);
    } else {
        switch_context(from, &host);
    }
}

static void release_block() {
    if (!at_barrier || at_barrier < alive) return;
    for (int i = 0; i < thread_count; i++) {
        int thread = reversed ? i : thread_count - 1 - i;
        if (waits_at_barrier[thread]) ready[ready_count++] = thread;
        waits_at_barrier[thread] = false;
    }
    barrier_votes = votes;
    at_barrier = votes = 0;
}

static void release_warp(int index, unsigned mask) {
    Warp& warp = warps[index];
    mask &= warp.alive;
    if ((warp.waiting & mask) != mask) return;
    Thread* lanes = threads + 32 * index;
    unsigned ballot = 0;
    for (int lane = 0; lane < 32; lane++) {
        if (!(mask >> lane & 1)) continue;
        if ((lanes[lane].mask & warp.alive) != mask) return;
        ballot |= unsigned(lanes[lane].offered != 0) << lane;
    }
    for (int i = 0; i < 32; i++) {
        int lane = reversed ? i : 31 - i;
        if (!(mask >> lane & 1)) continue;
        int source = lanes[lane].source;
        lanes[lane].received = mask >> source & 1 ? lanes[source].offered : 0x7fff7fff7fff7fff;
        lanes[lane].ballot = ballot;
        ready[ready_count++] = 32 * index + lane;
    }
    warp.waiting &= ~mask;
}

static void run_threads() {
    while (started < thread_count) {
        current = reversed ? thread_count - 1 - started : started;
        started++;
        threadIdx = threads[current].index;
        body();
        alive--;
        int index = current / 32;
        warps[index].alive &= ~(1u << current % 32);
        for (unsigned left = warps[index].waiting; left; left &= (left - 1) & warps[index].waiting)
            release_warp(index, threads[32 * index + __builtin_ctz(left)].mask);
        release_block();
    }
    static Context finished;
    suspend(&finished);
}

// Wait for the block's live threads, and count those that vote.
static int meet_block(bool vote) {
    waits_at_barrier[current] = true;
    at_barrier++;
    votes += vote;
    release_block();
    suspend(&threads[current].context);
    return barrier_votes;
}

// Wait for the live lanes of `mask`, offer them a value and receive that of lane `source`.
static const Thread& meet_warp(unsigned mask, uint64_t value, int source) {
    Thread& thread = threads[current];
    if (!(mask >> current % 32 & 1)) fault = "a lane is missing from the mask of its own warp operation";
    thread.mask = mask;
    thread.offered = value;
    thread.source = source;
    warps[current / 32].waiting |= 1u << current % 32;
    release_warp(current / 32, mask);
    suspend(&thread.context);
    return thread;
}

static void run_block(bool reverse) {
    if (__start_shared_memory)
        memset(__start_shared_memory, 0xff, __stop_shared_memory - __start_shared_memory);
    for (int first = 0; first < thread_count; first += 32)
        warps[first / 32] = {thread_count - first >= 32 ? ~0u : (1u << (thread_count - first)) - 1, 0};
    memset(waits_at_barrier, 0, thread_count);
    reversed = reverse;
    alive = thread_count;
    started = fibers = ready_count = at_barrier = votes = 0;
    suspend(&host);
    if (alive && !fault) fault = "threads wait for each other at different barriers";
}

// Returns what went wrong, or null.
static const char* run_grid(void (*kernel)(), const unsigned* grid, const unsigned* block) {
    if (!stacks)
        stacks = (char*)mmap(nullptr, STACK_BYTES * MAX_THREADS, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    body = kernel;
    fault = nullptr;
    gridDim = {grid[0], grid[1], grid[2]};
    blockDim = {block[0], block[1], block[2]};
    thread_count = block[0] * block[1] * block[2];
    for (int i = 0; i < thread_count; i++)
        threads[i].index = {i % block[0], i / block[0] % block[1], i / block[0] / block[1]};
    for (uint64_t i = 0; i < uint64_t(grid[0]) * grid[1] * grid[2] && !fault; i++) {
        blockIdx = {unsigned(i % grid[0]), unsigned(i / grid[0] % grid[1]), unsigned(i / grid[0] / grid[1])};
        run_block(i & 1);
    }
    return fault;
}

}  // namespace emulator
