// Resamples (frame, y, x) frames of PIXEL by their shifts and adds them into (IMAGES, y, x) sums.
//
// For each frame, a block stages the source pixels, times the gain, in shared memory. A thread makes one column of
// CELL_ROWS pixels, which share one shift, so that the filter separates: 15 rows are filtered along x, and the results
// along y. The next frame's pixels are on their way from memory meanwhile.

#include "motion.cuh"

#ifndef IMAGES
#define IMAGES 4
#define STEEP 1  // The field may pass SLACK. Allowing for that costs registers.
#define RUN 2    // Pixels that are loaded as one. It divides the frame's width.
#endif

constexpr int TAPS = 8, PHASES = 256, CELL_ROWS = 8;
constexpr int BLOCK_COLUMNS = 64, BLOCK_CELLS = 4, THREADS = BLOCK_COLUMNS * BLOCK_CELLS;
// How far a thread's shift may differ from that at the block's centre, for the staged pixels to serve it. Real
// fields vary ten times less. A thread beyond this reads the frame itself.
constexpr int SLACK = 1;
// Neighbouring threads read the same WINDOW pixels of a row, two at a time, which shared memory serves at double rate.
constexpr int WINDOW = TAPS + 2;
constexpr int STAGE_COLUMNS = BLOCK_COLUMNS + 16, STAGE_ROWS = BLOCK_CELLS * CELL_ROWS + TAPS - 1 + 2 * SLACK;
static_assert(STAGE_COLUMNS >= BLOCK_COLUMNS - 1 + WINDOW + 2 * SLACK + RUN - 1, "the stage starts at a whole run");

__device__ inline int mirrored(int index, int size) {
    if ((unsigned)index < size) return index;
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

// Interpolates the (frame, node_y, node_x) field along y, to (frame, row of cells, node_x). A thread makes one value
// of frame blockIdx.y.
extern "C" __global__ void field_at_cells(const float2* __restrict__ field, int nodes_y, int nodes_x, int height,
                                          int margin_y, int cells, float2* __restrict__ out) {
    int at = thread_index();
    if (at >= cells * nodes_x) return;
    float weights[4];
    int first = spline_weights(at / nodes_x * CELL_ROWS - margin_y + (CELL_ROWS - 1) / 2.0f, height, nodes_y, weights);
    float2 sum = make_float2(0, 0);
#pragma unroll
    for (int j = 0; j < 4; j++) {
        float2 node = field[(blockIdx.y * nodes_y + first + j) * nodes_x + at % nodes_x];
        sum = make_float2(sum.x + weights[j] * node.x, sum.y + weights[j] * node.y);
    }
    out[(Index)blockIdx.y * cells * nodes_x + at] = sum;
}

// The source position minus the output position, in steps of 1 / PHASES pixels.
__device__ inline int2 source_steps(float2 shift, const float2* nodes, const float* weights) {
#pragma unroll
    for (int i = 0; i < 4; i++) shift = make_float2(shift.x + weights[i] * nodes[i].x, shift.y + weights[i] * nodes[i].y);
    return make_int2(__float2int_rn(-shift.x * PHASES), __float2int_rn(-shift.y * PHASES));
}

__device__ inline int2 whole_pixels(int2 steps) {
    static_assert(PHASES == 1 << 8, "the shifts divide by PHASES");
    return make_int2(steps.x >> 8, steps.y >> 8);
}

// One thread's share of the pixels that a block stages: one run in each of a few rows. Their places and gains are kept
// while the stage's corner stays where it is.
struct Fetch {
    static constexpr int RUNS = STAGE_COLUMNS / RUN, ROWS_AT_ONCE = THREADS / RUNS;
    static constexpr int STEPS = (STAGE_ROWS + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE;
    const PIXEL* __restrict__ frames;
    const float* __restrict__ gain;
    int height, width, thread;
    int2 corner;
    bool is_reversed;  // The runs lie in the frame's mirror image.
    unsigned places[STEPS];
    Run<PIXEL, RUN> pixels[STEPS];
    Run<float, RUN> gains[STEPS];

    __device__ int row(int step) const { return min(thread / RUNS + step * ROWS_AT_ONCE, STAGE_ROWS - 1); }

    __device__ __forceinline__ void load(int t, int2 to, bool is_first) {
        if (is_first || to.x != corner.x || to.y != corner.y) {
            corner = to;
            int left = corner.x + thread % RUNS * RUN, first = mirrored(left, width);
            is_reversed = first % RUN;
#pragma unroll
            for (int i = 0; i < STEPS; i++) {
                places[i] = mirrored(corner.y + row(i), height) * (width / RUN) + first / RUN;
                gains[i] = ((const Run<float, RUN>*)gain)[places[i]];
            }
        }
        const Run<PIXEL, RUN>* frame = (const Run<PIXEL, RUN>*)(frames + (Index)t * height * width);
#pragma unroll
        for (int i = 0; i < STEPS; i++) pixels[i] = frame[places[i]];
    }

    __device__ __forceinline__ void store(float* stage) const {
        if (thread >= ROWS_AT_ONCE * RUNS) return;
#pragma unroll
        for (int i = 0; i < STEPS; i++) {
            if (i == STEPS - 1 && thread / RUNS + i * ROWS_AT_ONCE >= STAGE_ROWS) break;
            Run<float, RUN> values, reversed;
#pragma unroll
            for (int j = 0; j < RUN; j++)
                reversed.value[RUN - 1 - j] = values.value[j] = pixels[i].value[j] * gains[i].value[j];
            ((Run<float, RUN>*)stage)[thread + i * ROWS_AT_ONCE * RUNS] = is_reversed ? reversed : values;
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

// Filters one cell of the stage into `values`. Its source pixels start at `across` in the row that `stage` points to.
__device__ __forceinline__ void filter_cell(const float* stage, int across, int neighbours_across, const float* taps_x,
                                            const float* taps_y, float* values) {
    int start = neighbours_across & ~1;
    if ((unsigned)(across - start) > WINDOW - TAPS) start = across & ~1;
    float taps[WINDOW];
#pragma unroll
    for (int i = 0; i < WINDOW; i++) {
        auto tap = [&](int index) { return index >= 0 && index < TAPS ? taps_x[index] : 0.0f; };
        taps[i] = across == start ? tap(i) : across == start + 1 ? tap(i - 1) : tap(i - 2);
    }
    const float2* source = (const float2*)(stage + start);
#pragma unroll
    for (int row = 0; row < CELL_ROWS + TAPS - 1; row++) {
        float filtered = 0;
#pragma unroll
        for (int i = 0; i < WINDOW / 2; i++) {
            float2 two = source[row * STAGE_COLUMNS / 2 + i];
            filtered += taps[2 * i] * two.x;
            filtered += taps[2 * i + 1] * two.y;
        }
#pragma unroll
        for (int j = 0; j < CELL_ROWS; j++)
            if (row >= j && row - j < TAPS) values[j] += taps_y[row - j] * filtered;
    }
}

// `field` is from field_at_cells, with a row for every thread of the grid.
extern "C" __global__ void __launch_bounds__(THREADS, 2)
    warp(const PIXEL* __restrict__ frames, int count, int height, int width, const float* __restrict__ gain,
         const float2* __restrict__ whole, const float2* __restrict__ field, int nodes_x,
         const float4* __restrict__ table, const float* __restrict__ factors, int margin_y, int margin_x,
         int rows, int columns, int add, float* __restrict__ out) {
    __shared__ __align__(16) float stages[2][STAGE_ROWS * STAGE_COLUMNS];
    __shared__ int2 centres[2];
    int block_left = blockIdx.x * BLOCK_COLUMNS, block_top = blockIdx.y * BLOCK_CELLS * CELL_ROWS;
    int column = block_left + threadIdx.x, first_row = block_top + threadIdx.y * CELL_ROWS;
    float along_x[4], sums[IMAGES][CELL_ROWS];
    field += first_row / CELL_ROWS * nodes_x + spline_weights(column - margin_x, width, nodes_x, along_x);
#pragma unroll
    for (int image = 0; image < IMAGES; image++)
#pragma unroll
        for (int j = 0; j < CELL_ROWS; j++) {
            bool present = add && column < columns && first_row + j < rows;
            sums[image][j] = present ? out[((Index)image * rows + first_row + j) * columns + column] : 0.0f;
        }

    // Where the block's first source pixel lies, if it has no shift.
    const int2 unshifted = make_int2(block_left - margin_x - (TAPS / 2 - 1), block_top - margin_y - (TAPS / 2 - 1));
    Fetch fetch{frames, gain, height, width, (int)(threadIdx.y * BLOCK_COLUMNS + threadIdx.x)};
    int2 next_steps = {};
#pragma unroll 1
    for (int t = -1; t < count; t++) {
        const int2 steps = next_steps, corner = fetch.corner;
        const int next = min(t + 1, count - 1);
        if (t >= 0) fetch.store(stages[t & 1]);
        next_steps = source_steps(whole[next], field + (Index)next * gridDim.y * BLOCK_CELLS * nodes_x, along_x);
        if (threadIdx.x == BLOCK_COLUMNS / 2 && threadIdx.y == BLOCK_CELLS / 2) centres[t & 1] = whole_pixels(next_steps);
        float taps_x[TAPS], taps_y[TAPS], values[CELL_ROWS] = {};
        load_taps(table, steps.x & (PHASES - 1), taps_x);
        load_taps(table, steps.y & (PHASES - 1), taps_y);
        __syncthreads();
        const int2 centre = centres[t & 1];
        fetch.load(next, make_int2((unshifted.x + centre.x - SLACK) & -RUN, unshifted.y + centre.y - SLACK), t < 0);
        if (t < 0) continue;

        const int2 offset = whole_pixels(steps);
        const int left = unshifted.x + offset.x + threadIdx.x, top = unshifted.y + offset.y + threadIdx.y * CELL_ROWS;
        const unsigned across = left - corner.x, down = top - corner.y;
        const int neighbours_across = __shfl_sync(0xffffffffu, across, threadIdx.x % 32 & ~1);
        if (!STEEP || (across <= STAGE_COLUMNS - WINDOW && down <= STAGE_ROWS - (CELL_ROWS + TAPS - 1))) {
            filter_cell(stages[t & 1] + down * STAGE_COLUMNS, across, neighbours_across, taps_x, taps_y, values);
        } else {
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
