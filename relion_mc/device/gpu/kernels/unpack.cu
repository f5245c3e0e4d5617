// Uncompressed strips, and the step from stored samples to pixels that follows every codec.
#include "decoding.cuh"

constexpr int COPY_THREADS = 256;
constexpr int SAMPLES_PER_LANE = 4;

// A block of COPY_THREADS copies one stored row. `status` starts as GOOD.
extern "C" __global__ void __launch_bounds__(COPY_THREADS)
    copy_rows(const u8* __restrict__ data, const i64* __restrict__ offsets, const u32* __restrict__ lengths,
              const Geometry* __restrict__ geometry, u8* __restrict__ out, int* __restrict__ status) {
    const Geometry g = *geometry;
    u32 y = blockIdx.x % g.height, row = y % g.rows_per_strip;
    u32 strip = blockIdx.x / g.height * g.strips_per_frame + y / g.rows_per_strip;
    StripRows rows(g, strip, out);
    bool whole = lengths[strip] >= rows.bytes;
    if (!whole && threadIdx.x == 0) status[strip] = TOO_SHORT;
    if (!whole) return;
    i64 from = offsets[strip] + i64(row) * g.row_bytes;
    rows.store_in_row<COPY_THREADS>(row, 0, (const u32*)data + from / 4, from % 4, g.row_bytes);
    if (rows.too_wide) status[strip] = TOO_WIDE;
}

// Exact even where the compiler flushes subnormal floats to zero.
__device__ __forceinline__ u32 widen_half(u32 half) {
    u32 magnitude = half & 0x7fff, sign = (half & 0x8000) << 16;
    if (magnitude < 0x400) return sign | __float_as_uint(magnitude * 0x1p-24f);
    return sign | ((magnitude << 13) + (magnitude < 0x7c00 ? 0x38000000 : 0x70000000));
}

template <class Sample>
__device__ __forceinline__ void unpack_row(u8* row, const Geometry& g, bool big_endian, bool predictor,
                                           u32 offset = 0) {
    const Sample* stored = (const Sample*)(row + g.pitch_bytes - g.row_bytes);
    u32 count = g.row_bytes / sizeof(Sample), carried = 0;
    bool widen = g.pitch_bytes > g.row_bytes;
    for (u32 start = 0; start < count; start += 32 * SAMPLES_PER_LANE) {
        u32 first = start + threadIdx.x % 32 * SAMPLES_PER_LANE, values[SAMPLES_PER_LANE], sum = 0,
            before = 0;
#pragma unroll
        for (int i = 0; i < SAMPLES_PER_LANE; i++) {
            u32 value = first + i < count ? stored[first + i] : 0;
            if (big_endian) value = __byte_perm(value, 0, 0x0123) >> (32 - 8 * sizeof(Sample));
            sum += value;
            values[i] = predictor ? sum : value;
        }
        if (predictor) {
            u32 through = carried + warp_prefix(sum);
            before = through - sum;
            carried = __shfl_sync(ALL_LANES, through, 31);
        }
        __syncwarp();
#pragma unroll
        for (int i = 0; i < SAMPLES_PER_LANE; i++) {
            u32 x = first + i;
            Sample value = before + values[i] + offset;
            if (x >= count) break;
            if (!widen) {
                ((Sample*)row)[x] = value;
            } else if (sizeof(Sample) == 2) {
                ((u32*)row)[x] = widen_half(value);
            } else {
                row[2 * x] = value & 15;
                if (2 * x + 1 < g.pitch_bytes) row[2 * x + 1] = value >> 4;
            }
        }
    }
}

// A warp turns one row's stored samples into pixels, in place and from left to right: byte order, then
// the predictor or the offset of IMOD's signed bytes, then the widening of 4-bit or float16 samples.
extern "C" __global__ void unpack_rows(u8* out, const Geometry* __restrict__ geometry, int row_count,
                                       int sample_bytes, int big_endian, int predictor, int minus_128) {
    u32 row = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
    if (row >= row_count) return;
    const Geometry g = *geometry;
    u8* start = out + u64(row) * g.pitch_bytes;
    if (sample_bytes == 1) unpack_row<u8>(start, g, false, predictor, minus_128 ? 128 : 0);
    if (sample_bytes == 2) unpack_row<u16>(start, g, big_endian, predictor);
    if (sample_bytes == 4) unpack_row<u32>(start, g, big_endian, predictor);
}
