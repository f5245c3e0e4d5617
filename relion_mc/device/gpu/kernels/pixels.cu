// Sums, statistics and repair of frames: contiguous (frame, y, x) arrays of PIXEL.
// `halves` is two float images, the raw sums of the first and the second half of the frames.

#include "motion.cuh"

template <int N>
__device__ void sum_run(const PIXEL* frames, int count, Index pixels, float* out, int add, const float* gain, Index at) {
    Run<float, N> sum = add ? *(const Run<float, N>*)(out + at) : Run<float, N>{};
#pragma unroll 6
    for (int t = 0; t < count; t++) {
        Run<PIXEL, N> run = *(const Run<PIXEL, N>*)(frames + t * pixels + at);
#pragma unroll
        for (int i = 0; i < N; i++) sum.value[i] += (float)run.value[i];
    }
    if (gain) {
        Run<float, N> run = *(const Run<float, N>*)(gain + at);
#pragma unroll
        for (int i = 0; i < N; i++) sum.value[i] *= run.value[i];
    }
    *(Run<float, N>*)(out + at) = sum;
}

// A thread sums four neighbouring pixels over all frames, in one load a frame where the arrays are aligned for it.
extern "C" __global__ void sum_frames(const PIXEL* __restrict__ frames, int count, long long pixels,
                                      float* __restrict__ out, int add, const float* __restrict__ gain) {
    Index at = 4 * thread_index();
    bool is_aligned = ((Index)frames / sizeof(PIXEL) | ((Index)out | (Index)gain) / sizeof(float) | pixels) % 4 == 0;
    if (is_aligned && at < pixels) return sum_run<4>(frames, count, pixels, out, add, gain, at);
    for (int i = 0; i < 4 && at + i < pixels; i++) sum_run<1>(frames, count, pixels, out, add, gain, at + i);
}

// Squares of larger values, summed over a movie, would overflow. NaN is not sane either.
__device__ inline bool is_sane(float first, float second) { return fabsf(first) + fabsf(second) < 1e12f; }

// A block totals one row into six numbers.
extern "C" __global__ void sum_moments(const float* __restrict__ halves, int height, int width, float ratio,
                                       const float* __restrict__ gain, const unsigned char* __restrict__ known,
                                       double* __restrict__ out) {
    double total[6] = {};
    for (int x = threadIdx.x; x < width; x += blockDim.x) {
        Index at = (Index)blockIdx.x * width + x;
        float first = halves[at], second = halves[(Index)height * width + at], own_gain = gain[at];
        bool counts = is_sane(first, second) & !(known && known[at]);
        first = counts ? first : 0.0f, second = counts ? second : 0.0f;
        double sum = first + second, difference = first - (double)ratio * second, g = counts ? own_gain : 0.0f;
        total[0] += counts;
        total[1] += sum;
        total[2] += difference * difference;
        total[3] += g * sum;
        total[4] += g * sum * g * sum;
        total[5] += g * difference * g * difference;
    }
#pragma unroll
    for (int i = 0; i < 6; i++) {
        double value = block_reduce(total[i], Add());
        if (threadIdx.x == 0) out[blockIdx.x * 6 + i] = value;
    }
}

// A thread judges one pixel. found[0] counts the new bad pixels; the first `capacity` of them follow it.
extern "C" __global__ void find_bad(const float* __restrict__ halves, long long pixels,
                                    const float* __restrict__ gain, const unsigned char* __restrict__ known,
                                    float raw_limit, float limit, float wild_limit, float cold_limit,
                                    unsigned char* __restrict__ bad, int* found, int capacity) {
    Index at = thread_index();
    if (at >= pixels) return;
    float sum = halves[at] + halves[pixels + at], corrected = sum * gain[at];
    bool listed = known && known[at];
    bool hot = !is_sane(halves[at], halves[pixels + at]) || corrected < cold_limit || corrected > wild_limit ||
               (sum > raw_limit && corrected > limit);
    bad[at] = listed || hot;
    if (hot && !listed) {
        int slot = atomicAdd(found, 1);
        if (slot < capacity) found[1 + slot] = (int)at;
    }
}

// A block totals the steps between neighbours in one window (blockIdx.x) of one frame (blockIdx.y).
extern "C" __global__ void sample_windows(const PIXEL* __restrict__ frames, int height, int width,
                                          const int2* __restrict__ corners, int rows, int columns,
                                          double* __restrict__ out) {
    int2 corner = corners[blockIdx.x];
    const PIXEL* window = frames + ((Index)blockIdx.y * height + corner.y) * width + corner.x;
    float squares = 0, checksum = 0;
    for (int y = threadIdx.x / 32; y < rows; y += blockDim.x / 32)
#pragma unroll 4
        for (int x = threadIdx.x % 32; x < columns - 1; x += 32) {
            float step = (float)window[y * width + x + 1] - (float)window[y * width + x];
            step = is_sane(step, 0) ? step : 0.0f;
            squares += step * step;
            checksum += step * ((x * x + 31 * y) & 255);
        }
    double all_squares = block_reduce((double)squares, Add()), all_checksum = block_reduce((double)checksum, Add());
    if (threadIdx.x == 0) {
        out[(blockIdx.y * gridDim.x + blockIdx.x) * 2] = all_squares;
        out[(blockIdx.y * gridDim.x + blockIdx.x) * 2 + 1] = all_checksum;
    }
}

__device__ inline unsigned scramble(unsigned value) {
    value = (value ^ value >> 16) * 0x7feb352du;
    value = (value ^ value >> 15) * 0x846ca68bu;
    return value ^ value >> 16;
}

// A good pixel near a bad one, or -1. The window starts at 5 x 5 and doubles every fourth attempt.
__device__ inline Index donor(const unsigned char* bad, int height, int width, Index at, int frame) {
    int x = at % width, y = at / width;
    unsigned state = scramble((unsigned)at) + frame;
    for (int attempt = 0; attempt < 64; attempt++) {
        int radius = 2 << attempt / 4;
        int left = max(x - radius, 0), top = max(y - radius, 0);
        state = scramble(state + 0x9e3779b9u);
        int column = left + (state & 0xffff) % (min(x + radius, width - 1) - left + 1);
        int row = top + (state >> 16) % (min(y + radius, height - 1) - top + 1);
        if (!bad[(Index)row * width + column]) return (Index)row * width + column;
    }
    return -1;
}

// A thread writes one pixel's gain.
extern "C" __global__ void repaired_gain(const float* __restrict__ gain, const unsigned char* __restrict__ bad,
                                         int height, int width, int count, float* __restrict__ out) {
    Index at = thread_index();
    if (at >= (Index)height * width) return;
    float value = gain[at];
    if (bad[at]) {
        value = 0;
        for (int t = 0; t < count; t++) {
            Index from = donor(bad, height, width, at, t);
            if (from >= 0) value += gain[from];
        }
        value /= count;
    }
    out[at] = value;
}

// A thread repairs one pixel in all frames. Donors are never written, so the order does not matter.
extern "C" __global__ void repair(PIXEL* frames, int count, int height, int width, int first_frame,
                                  const unsigned char* __restrict__ bad) {
    Index at = thread_index(), pixels = (Index)height * width;
    if (at >= pixels || !bad[at]) return;
    for (int t = 0; t < count; t++) {
        Index from = donor(bad, height, width, at, first_frame + t);
        frames[t * pixels + at] = from >= 0 ? frames[t * pixels + from] : (PIXEL)0;
    }
}
