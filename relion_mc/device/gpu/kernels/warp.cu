// Resamples (frame, y, x) frames of PIXEL by their shifts and adds them into (IMAGES, y, x) sums.
//
// A block of 32 x 8 threads makes 32 x 64 pixels of every image. For each frame it stages the source
// pixels, times the gain, in shared memory. A thread makes one column of CELL_ROWS pixels, which share
// one shift, so that the filter separates: 15 rows are filtered along x, and the results along y. The next
// frame's pixels are on their way from memory meanwhile.

#include "motion.cuh"

#ifndef IMAGES
#define IMAGES 4
#define STEEP 1  // The field may pass SLACK. Allowing for that costs registers.
#endif

constexpr int TAPS = 8, PHASES = 256, CELL_ROWS = 8;
constexpr int BLOCK_COLUMNS = 32, BLOCK_CELLS = 8, THREADS = BLOCK_COLUMNS * BLOCK_CELLS;
// How far a thread's shift may differ from that at the block's centre, for the staged pixels to serve it. Real
// fields vary 20 times less. A thread beyond this reads the frame itself.
constexpr int SLACK = 4;
constexpr int STAGE_COLUMNS = BLOCK_COLUMNS + TAPS + 2 * SLACK;
constexpr int STAGE_ROWS = BLOCK_CELLS * CELL_ROWS + TAPS + 2 * SLACK;

__device__ inline int mirrored(int index, int size) {
    index = wrapped(index, 2 * size);
    return index < size ? index : 2 * size - 1 - index;
}

// The first of the four cubic B-splines that cover a position, and their weights.
__device__ inline int spline_weights(float position, int size, int nodes, float* weights) {
    float scaled = fminf(fmaxf(position * (nodes - 3) / size, 0.0f), (float)(nodes - 3));
    int first = min((int)scaled, nodes - 4);
    float f = scaled - first, g = 1 - f;
    weights[0] = g * g * g / 6;
    weights[1] = (4 - 6 * f * f + 3 * f * f * f) / 6;
    weights[2] = (4 - 6 * g * g + 3 * g * g * g) / 6;
    weights[3] = f * f * f / 6;
    return first;
}

__device__ inline void load_taps(const float4* table, int phase, float* taps) {
    float4 low = table[2 * phase], high = table[2 * phase + 1];
    taps[0] = low.x, taps[1] = low.y, taps[2] = low.z, taps[3] = low.w;
    taps[4] = high.x, taps[5] = high.y, taps[6] = high.z, taps[7] = high.w;
}

// The source position minus the output position, in steps of 1 / PHASES pixels.
__device__ inline int2 source_steps(float2 shift, const float2* nodes, int nodes_x, const float* along_x,
                                    const float* along_y) {
#pragma unroll
    for (int j = 0; j < 4; j++) {
        float2 row = make_float2(0, 0);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            float2 node = nodes[j * nodes_x + i];
            row = make_float2(row.x + along_x[i] * node.x, row.y + along_x[i] * node.y);
        }
        shift = make_float2(shift.x + along_y[j] * row.x, shift.y + along_y[j] * row.y);
    }
    return make_int2((int)rintf(-shift.x * PHASES), (int)rintf(-shift.y * PHASES));
}

__device__ inline int2 whole_pixels(int2 steps) {
    static_assert(PHASES == 1 << 8, "the shifts divide by PHASES");
    return make_int2(steps.x >> 8, steps.y >> 8);
}

// One thread's share of the pixels that a block stages. Those of a block at the frame's edge are not loaded ahead.
struct Fetch {
    static constexpr int ROWS_AT_ONCE = THREADS / STAGE_COLUMNS, STEPS = STAGE_ROWS / ROWS_AT_ONCE;
    static_assert(STAGE_ROWS % ROWS_AT_ONCE == 0, "the stage is filled in whole steps");
    const PIXEL* __restrict__ frames;
    const float* __restrict__ gain;
    int height, width, thread;
    PIXEL pixels[STEPS];
    float gains[STEPS];

    __device__ bool is_inside(int2 corner) const {
        return corner.y >= 0 && corner.x >= 0 && corner.y + STAGE_ROWS <= height && corner.x + STAGE_COLUMNS <= width;
    }

    __device__ __forceinline__ void load(int t, int2 corner) {
        if (!is_inside(corner) || thread >= ROWS_AT_ONCE * STAGE_COLUMNS) return;
        const PIXEL* frame = frames + (Index)t * height * width;
        int at = (corner.y + thread / STAGE_COLUMNS) * width + corner.x + thread % STAGE_COLUMNS;
#pragma unroll
        for (int i = 0; i < STEPS; i++, at += ROWS_AT_ONCE * width) pixels[i] = frame[at], gains[i] = gain[at];
    }

    __device__ __forceinline__ void store(int t, int2 corner, float* stage) const {
        if (thread >= ROWS_AT_ONCE * STAGE_COLUMNS) return;
        if (is_inside(corner)) {
#pragma unroll
            for (int i = 0; i < STEPS; i++) stage[thread + i * ROWS_AT_ONCE * STAGE_COLUMNS] = pixels[i] * gains[i];
            return;
        }
        const PIXEL* frame = frames + (Index)t * height * width;
        int column = mirrored(corner.x + thread % STAGE_COLUMNS, width);
#pragma unroll 4
        for (int row = thread / STAGE_COLUMNS; row < STAGE_ROWS; row += ROWS_AT_ONCE) {
            int at = mirrored(corner.y + row, height) * width + column;
            stage[row * STAGE_COLUMNS + thread % STAGE_COLUMNS] = frame[at] * gain[at];
        }
    }

    // One output pixel, straight from the frame's pixels that start at (top, left).
    __device__ __forceinline__ float resample(int t, int top, int left, const float* table, int2 steps) const {
        float sum = 0;
#pragma unroll 1
        for (int i = 0; i < TAPS * TAPS; i++) {
            int at = mirrored(top + i / TAPS, height) * width + mirrored(left + i % TAPS, width);
            float tap = table[(steps.y & (PHASES - 1)) * TAPS + i / TAPS] * table[(steps.x & (PHASES - 1)) * TAPS + i % TAPS];
            sum += tap * (frames[(Index)t * height * width + at] * gain[at]);
        }
        return sum;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    warp(const PIXEL* __restrict__ frames, int count, int height, int width, const float* __restrict__ gain,
         const float2* __restrict__ whole, const float2* __restrict__ field, int nodes_y, int nodes_x,
         const float4* __restrict__ table, const float* __restrict__ factors, int margin_y, int margin_x,
         int rows, int columns, int add, float* __restrict__ out) {
    __shared__ float stages[2][STAGE_ROWS * STAGE_COLUMNS];
    __shared__ int2 centres[2];
    int block_left = blockIdx.x * BLOCK_COLUMNS, block_top = blockIdx.y * BLOCK_CELLS * CELL_ROWS;
    int column = block_left + threadIdx.x, first_row = block_top + threadIdx.y * CELL_ROWS;
    float along_x[4], along_y[4], sums[IMAGES][CELL_ROWS];
    field += spline_weights(first_row - margin_y + (CELL_ROWS - 1) / 2.0f, height, nodes_y, along_y) * nodes_x +
             spline_weights(column - margin_x, width, nodes_x, along_x);
#pragma unroll
    for (int image = 0; image < IMAGES; image++)
#pragma unroll
        for (int j = 0; j < CELL_ROWS; j++) {
            bool present = add && column < columns && first_row + j < rows;
            sums[image][j] = present ? out[((Index)image * rows + first_row + j) * columns + column] : 0.0f;
        }

    auto corner = [&](int2 base) {
        return make_int2(block_left - margin_x + base.x - (TAPS / 2 - 1) - SLACK,
                         block_top - margin_y + base.y - (TAPS / 2 - 1) - SLACK);
    };
    Fetch fetch{frames, gain, height, width, (int)(threadIdx.y * BLOCK_COLUMNS + threadIdx.x)};
    int2 next_steps = {}, next_base = {};
#pragma unroll 1
    for (int t = -1; t < count; t++) {
        int2 steps = next_steps, base = next_base;
        int next = min(t + 1, count - 1);
        if (t >= 0) fetch.store(t, corner(base), stages[t & 1]);
        next_steps = source_steps(whole[next], field + next * nodes_y * nodes_x, nodes_x, along_x, along_y);
        if (threadIdx.x == BLOCK_COLUMNS / 2 && threadIdx.y == BLOCK_CELLS / 2) centres[t & 1] = whole_pixels(next_steps);
        float taps_x[TAPS], taps_y[TAPS], values[CELL_ROWS] = {};
        load_taps(table, steps.x & (PHASES - 1), taps_x);
        load_taps(table, steps.y & (PHASES - 1), taps_y);
        __syncthreads();
        next_base = centres[t & 1];
        fetch.load(next, corner(next_base));
        if (t < 0) continue;

        int2 offset = whole_pixels(steps);
        int2 apart = make_int2(offset.x - base.x, offset.y - base.y);
        if (!STEEP || (abs(apart.x) <= SLACK && abs(apart.y) <= SLACK)) {
            int down = threadIdx.y * CELL_ROWS + SLACK + apart.y, across = threadIdx.x + SLACK + apart.x;
            const float* source = stages[t & 1] + down * STAGE_COLUMNS + across;
#pragma unroll
            for (int row = 0; row < CELL_ROWS + TAPS - 1; row++) {
                float filtered = 0;
#pragma unroll
                for (int i = 0; i < TAPS; i++) filtered += taps_x[i] * source[row * STAGE_COLUMNS + i];
#pragma unroll
                for (int j = 0; j < CELL_ROWS; j++)
                    if (row >= j && row - j < TAPS) values[j] += taps_y[row - j] * filtered;
            }
        } else {
            int top = first_row - margin_y + offset.y - (TAPS / 2 - 1), left = column - margin_x + offset.x - (TAPS / 2 - 1);
#pragma unroll
            for (int j = 0; j < CELL_ROWS; j++) values[j] = fetch.resample(t, top + j, left, (const float*)table, steps);
        }
#pragma unroll
        for (int image = 0; image < IMAGES; image++) {
            float factor = factors[t * IMAGES + image];
#pragma unroll
            for (int j = 0; j < CELL_ROWS; j++) sums[image][j] += factor * values[j];
        }
    }

#pragma unroll
    for (int image = 0; image < IMAGES; image++)
#pragma unroll
        for (int j = 0; j < CELL_ROWS; j++)
            if (column < columns && first_row + j < rows)
                out[((Index)image * rows + first_row + j) * columns + column] = sums[image][j];
}
