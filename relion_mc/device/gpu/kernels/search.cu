// The correlation search. Groups are (group, tile, 4, coefficient): the real and imaginary parts of the
// shifted data, then those of the fixed pattern. Cross-spectra are (map, y, x / 2 + 1), cleared beforehand.

#include "motion.cuh"

// A thread shifts and sums one low-band coefficient of one tile (blockIdx.y) in one group (blockIdx.z).
// `pattern` is (tile, ring).
extern "C" __global__ void shift_groups(const float* __restrict__ spectra, int size,
                                        const int* __restrict__ row_starts, int reach, const int* __restrict__ kx,
                                        const int* __restrict__ ky, int low_size, const float2* __restrict__ shifts,
                                        const int* __restrict__ group_starts, const float* __restrict__ outlier_weights,
                                        const int* __restrict__ ring, int rings, const float* __restrict__ pattern,
                                        float* __restrict__ out) {
    int k = thread_index();
    if (k >= low_size) return;
    int from = row_starts[ky[k] + reach] + kx[k] - 1;
    float2 data = make_float2(0, 0), fixed = make_float2(0, 0);
    for (int t = group_starts[blockIdx.z]; t < group_starts[blockIdx.z + 1]; t++) {
        Index tile = (Index)t * gridDim.y + blockIdx.y;
        float2 phase = turn(kx[k] * shifts[tile].x + ky[k] * shifts[tile].y);
        float2 moved =
            multiply(make_float2(spectra[tile * 2 * size + from], spectra[(tile * 2 + 1) * size + from]), phase);
        data = make_float2(data.x + moved.x, data.y + moved.y);
        fixed = make_float2(fixed.x + phase.x, fixed.y + phase.y);
    }
    float scale = sqrtf(outlier_weights[(Index)blockIdx.y * size + from]);
    float fixed_scale = scale * sqrtf(pattern[blockIdx.y * rings + ring[k]]);
    float* to = out + ((Index)blockIdx.z * gridDim.y + blockIdx.y) * 4 * low_size + k;
    to[0] = scale * data.x;
    to[low_size] = scale * data.y;
    to[2 * low_size] = fixed_scale * fixed.x;
    to[3 * low_size] = fixed_scale * fixed.y;
}

// Adds (a - own * b) conj(b) of the data, less the same of the fixed pattern.
__device__ inline void add_cross(float2& total, const float* a, const float* b, int size, float own) {
#pragma unroll
    for (int part = 0; part < 2; part++) {
        float2 right = make_float2(b[2 * part * size], -b[(2 * part + 1) * size]);
        float2 left = make_float2(a[2 * part * size] - own * right.x, a[(2 * part + 1) * size] + own * right.y);
        float2 product = multiply(left, right);
        total.x += part ? -product.x : product.x;
        total.y += part ? -product.y : product.y;
    }
}

// A thread writes one coefficient of the map of one patch (blockIdx.y) and group (blockIdx.z).
extern "C" __global__ void cross_spectra(const float* __restrict__ groups, int tiles,
                                         const float* __restrict__ reference, int first_member, int last_member,
                                         const int* __restrict__ kx, const int* __restrict__ ky, int size,
                                         const float* __restrict__ weight, const int2* __restrict__ patch_tiles,
                                         int rows, int half, float2* __restrict__ out) {
    int k = thread_index(), group = blockIdx.z;
    if (k >= size) return;
    float own = group >= first_member && group <= last_member;
    float2 total = make_float2(0, 0);
    for (Index tile = patch_tiles[blockIdx.y].x; tile < patch_tiles[blockIdx.y].y; tile++)
        add_cross(total, reference + tile * 4 * size + k, groups + ((Index)group * tiles + tile) * 4 * size + k, size,
                  own);
    Index map = (Index)group * gridDim.y + blockIdx.y;
    out[(map * rows + wrapped(ky[k], rows)) * half + kx[k]] = make_float2(weight[k] * total.x, weight[k] * total.y);
}

// A thread writes one coefficient of the map of one lag (threadIdx.y + 1). The lags share their loads in the cache.
extern "C" __global__ void lag_spectra(const float* __restrict__ groups, int count, const int* __restrict__ kx,
                                       const int* __restrict__ ky, int size, const float* __restrict__ weight,
                                       int rows, int half, float2* __restrict__ out) {
    int k = thread_index(), lag = threadIdx.y + 1;
    if (k >= size) return;
    float2 total = make_float2(0, 0);
#pragma unroll 4
    for (Index t = 0; t + lag < count; t++)
        add_cross(total, groups + t * 4 * size + k, groups + (t + lag) * 4 * size + k, size, 0);
    out[((Index)threadIdx.y * rows + wrapped(ky[k], rows)) * half + kx[k]] =
        make_float2(weight[k] * total.x, weight[k] * total.y);
}

// A thread scores one drift, by bilinear samples of each lag's map. blockIdx.y is the row.
extern "C" __global__ void drift_map(const float* __restrict__ maps, int lags, int rows, int columns,
                                     float* __restrict__ out) {
    int column = thread_index();
    if (column >= columns) return;
    float score = 0;
    for (int lag = 1; lag <= lags; lag++) {
        float x = (float)(signed_index(column, columns) * lag) / lags;
        float y = (float)(signed_index(blockIdx.y, rows) * lag) / lags;
        int left = wrapped((int)floorf(x), columns), right = (left + 1) % columns;
        int top = wrapped((int)floorf(y), rows), bottom = (top + 1) % rows;
        const float* upper = maps + ((Index)(lag - 1) * rows + top) * columns;
        const float* lower = maps + ((Index)(lag - 1) * rows + bottom) * columns;
        x -= floorf(x);
        y -= floorf(y);
        score += (1 - y) * ((1 - x) * upper[left] + x * upper[right]) + y * ((1 - x) * lower[left] + x * lower[right]);
    }
    out[(Index)blockIdx.y * columns + column] = score;
}

__device__ inline float parabola_peak(float before, float peak, float after) {
    float curvature = before - 2 * peak + after;
    return curvature < 0 ? fminf(fmaxf((before - after) / (2 * curvature), -1.0f), 1.0f) : 0.0f;
}

// A warp finds the sum of squares and the highest value of one row of a map.
extern "C" __global__ void measure_map_rows(const float* __restrict__ maps, int rows, int columns,
                                            double2* __restrict__ out) {
    Index row = thread_index() / 32;
    if (row >= rows) return;
    double squares = 0;
    float highest = 0;
#pragma unroll 4
    for (int column = threadIdx.x % 32; column < columns; column += 32) {
        float value = maps[row * columns + column];
        squares += (double)value * value;
        highest = fmaxf(highest, value);
    }
    squares = warp_reduce(squares, Add()), highest = warp_reduce(highest, Most());
    if (threadIdx.x % 32 == 0) out[row] = make_double2(squares, highest);
}

// A block finds the peak of one map, a warp to a row. Of equal scores the first wins. It reads only the rows whose
// highest value could reach the score that some row is sure of.
extern "C" __global__ void __launch_bounds__(1024)
    find_peaks(const float* __restrict__ maps, const double2* __restrict__ by_row, int rows, int columns, float radius,
               float penalty, float least_odds, float least_rise, float2* __restrict__ out) {
    int pixels = rows * columns;
    const float* map = maps + (Index)blockIdx.x * pixels;
    by_row += (Index)blockIdx.x * rows;
    double squares = 0;
    for (int row = threadIdx.x; row < rows; row += blockDim.x) squares += by_row[row].x;
    squares = block_reduce(squares, Add());
    float scale = squares > 0 ? (float)sqrt(pixels / squares) : 0.0f, best = 0, sure = 0;
    auto highest_score_at = [&](int row, float x) {
        float y = signed_index(row, rows), z = (float)by_row[row].y * scale;
        return z * z / 2 - penalty * __logf(1 + (x * x + y * y) / (radius * radius));
    };
    for (int row = threadIdx.x; row < rows; row += blockDim.x) sure = fmaxf(sure, highest_score_at(row, columns));
    sure = 0.999f * block_reduce(sure, Most());  // The margin covers rounding.
    int place = 0;
    for (int row = threadIdx.x / 32; row < rows; row += blockDim.x / 32) {
        if (highest_score_at(row, 0) < sure) continue;
        float y = signed_index(row, rows), least_cost = penalty * __logf(1 + y * y / (radius * radius));
#pragma unroll 10
        for (int column = threadIdx.x % 32; column < columns; column += 32) {
            float z = fmaxf(map[row * columns + column] * scale, 0.0f), score = z * z / 2;
            if (score - least_cost <= best) continue;
            float x = signed_index(column, columns);
            score -= penalty * __logf(1 + (x * x + y * y) / (radius * radius));
            if (score > best) {
                best = score;
                place = row * columns + column;
            }
        }
    }
    float highest = block_reduce(best, Most()), at_origin = fmaxf(map[0] * scale, 0.0f);
    place = block_reduce(best == highest ? place : pixels, Least());
    if (threadIdx.x > 0) return;
    bool unlikely = least_odds > 0 && highest < at_origin * at_origin / 2 + least_odds;
    if (unlikely || (least_rise > 0 && map[place] * scale < at_origin + least_rise)) {
        out[blockIdx.x] = make_float2(0, 0);
        return;
    }
    int x = place % columns, y = place / columns;
    const float* row = map + y * columns;
    out[blockIdx.x] = make_float2(
        signed_index(x, columns) + parabola_peak(row[wrapped(x - 1, columns)], row[x], row[(x + 1) % columns]),
        signed_index(y, rows) +
            parabola_peak(map[wrapped(y - 1, rows) * columns + x], row[x], map[(y + 1) % rows * columns + x]));
}
