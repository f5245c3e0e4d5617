// Zlib streams (RFC 1950 and 1951), in two steps. Huffman decoding is serial, so in read_tokens a thread
// turns one strip into a list of checked tokens. Copying is not, so in expand_tokens a warp turns one list
// into bytes. Both work on a batch of strips that starts at `first_strip`.
#include "inflater.cuh"

// Holds a whole strip, or else the history and the output of 32 tokens.
#ifndef DEFLATE_WINDOW_BYTES
#define DEFLATE_WINDOW_BYTES 8192
#endif
// A lane copies a match up to this length alone.
#ifndef DEFLATE_SHORT_MATCH
#define DEFLATE_SHORT_MATCH 24
#endif

constexpr u32 HISTORY_BYTES = 32768, ADLER_MODULUS = 65521;

struct Summary {
    u32 tokens, bytes, checksum;
};

// `tokens` is (strip of the batch, capacity), and the capacity a multiple of 4.
extern "C" __global__ void __launch_bounds__(DEFLATE_THREADS)
    read_tokens(const u8* __restrict__ data, const i64* __restrict__ offsets, const u32* __restrict__ lengths,
                const Geometry* __restrict__ geometry, u8* out, int* __restrict__ status, int first_strip,
                int strip_count, int capacity, u32* __restrict__ tokens, Summary* __restrict__ summaries) {
    __shared__ LiteralColumns literal_columns;
    __shared__ DistanceColumns distance_columns;
    __shared__ u32 buffer[BUFFER_WORDS][DEFLATE_THREADS];
    u32 slot = blockIdx.x * DEFLATE_THREADS + threadIdx.x, strip = first_strip + slot;
    if (slot >= strip_count) return;
    const StripRows rows(*geometry, strip, out);
    TokenWriter writer{(uint4*)(tokens + u64(slot) * capacity), make_uint4(0, 0, 0, 0), 1};
    Inflater inflater{{buffer, data, offsets[strip], lengths[strip]}, writer, {literal_columns},
                      {distance_columns}, rows.padded_bytes, 0, GOOD};
    u8 code_lengths[288 + 32];
    u32 checksum = inflater.read_stream(code_lengths);
    inflater.writer.finish();
    summaries[slot] = {inflater.writer.count, inflater.produced, checksum};
    status[strip] = !inflater.fault && inflater.produced < rows.bytes ? TOO_SHORT : inflater.fault;
}

// One lane's share of the sums of Adler-32: of the bytes, and of each times its distance from the end.
struct Adler {
    u64 plain, weighted;

    // `remaining` counts from the first of these bytes to the strip's end.
    __device__ __forceinline__ void add(const u32* words, u32 count, u32 remaining) {
        u32 sum = 0, within = 0;
#pragma unroll 2
        for (u32 i = 4 * threadIdx.x; i < count; i += 4 * 32) {
            u32 word = words[i / 4] & 0xffffffffu >> 8 * (4 - min(count - i, 4u));
            u32 bytes = __dp4a(word, 0x01010101u, 0u);
            sum += bytes;
            weighted += u64(remaining - i) * bytes;
            within = __dp4a(word, 0x03020100u, within);
        }
        plain += sum;
        weighted = (weighted - within) % ADLER_MODULUS;
    }

    __device__ __forceinline__ u32 checksum(u32 bytes) const {
        u32 low = warp_prefix(plain % ADLER_MODULUS) + 1, high = warp_prefix(weighted) + bytes;
        return __shfl_sync(ALL_LANES, high % ADLER_MODULUS << 16 | low % ADLER_MODULUS, 31);
    }
};

__device__ __forceinline__ void put_bytes(u8* to, u32 word, u32 count) {
#pragma unroll
    for (u32 i = 0; i < 4; i++)
        if (i < count) to[i] = word >> 8 * i;
}

// Each lane has a token, whose bytes go to `to` of the window. All before `settled` is written already.
__device__ __forceinline__ void expand(u32 token, u32 length, u32 to, u32 settled, u8* window) {
    u32 from = to - (token >> 9 & 0xffff);
    bool is_match = token >= MATCH;
    bool alone = is_match && length <= DEFLATE_SHORT_MATCH && from + length + 8 <= settled;
    if (!is_match) put_bytes(window + to, token, length);
    if (alone) {
        const u32* source = (const u32*)window + from / 4;
        u32 low = *source;
#pragma unroll 1
        for (u32 done = 0; done < length; done += 4) {
            u32 high = *++source;
            put_bytes(window + to + done, __funnelshift_r(low, high, 8 * from), length - done);
            low = high;
        }
    }
    // The warp copies together, in order, the matches that are long or may depend on these tokens.
    for (u32 waiting = __ballot_sync(ALL_LANES, is_match && !alone); waiting; waiting &= waiting - 1) {
        int lane = __ffs(waiting) - 1;
        u32 match = __shfl_sync(ALL_LANES, token, lane), distance = match >> 9 & 0xffff;
        u8* target = window + __shfl_sync(ALL_LANES, to, lane);
        const u8* source = target - distance;
        __syncwarp();
#pragma unroll 1
        for (u32 i = threadIdx.x; i < (match & 511); i += 32)
            target[i] = source[i < distance ? i : i % distance];
    }
    __syncwarp();
}

// A block is one warp.
extern "C" __global__ void __launch_bounds__(32)
    expand_tokens(const Geometry* __restrict__ geometry, u8* __restrict__ out, int* __restrict__ status,
                  int first_strip, int capacity, const u32* __restrict__ tokens,
                  const Summary* __restrict__ summaries) {
    __shared__ uint4 window[DEFLATE_WINDOW_BYTES / 16 + 1];
    u32 strip = first_strip + blockIdx.x;
    if (status[strip]) return;
    const StripRows rows(*geometry, strip, out);
    const Summary summary = summaries[blockIdx.x];
    tokens += u64(blockIdx.x) * capacity;
    auto load = [&](u32 first) {
        return first + threadIdx.x < summary.tokens ? tokens[first + threadIdx.x] : 0;
    };
    Adler adler{0, 0};
    u32 stored = 0, filled = 0;
    auto store = [&](u32 count) {
        adler.add((const u32*)window, count, summary.bytes - stored);
        rows.store<32>((const u32*)window, stored, count);
        stored += count;
        filled -= count;
    };

    u32 next = load(0);
    for (u32 first = 0; first < summary.tokens; first += 32) {
        u32 token = next, length = token >= MATCH ? token & 511 : token >> 24;
        next = load(first + 32);
        u32 through = warp_prefix(length), total = __shfl_sync(ALL_LANES, through, 31);
        if (DEFLATE_WINDOW_BYTES > HISTORY_BYTES && filled + total > DEFLATE_WINDOW_BYTES) {
            u32 old_quads = (filled - HISTORY_BYTES) / 16;
            store(16 * old_quads);
            for (u32 start = 0; 16 * start < filled; start += 32) {
                __syncwarp();
                u32 i = start + threadIdx.x;
                if (16 * i < filled) window[i] = window[i + old_quads];
            }
            __syncwarp();
        }
        expand(token, length, filled + through - length, filled, (u8*)window);
        filled += total;
    }
    store(filled);
    if (adler.checksum(summary.bytes) != summary.checksum && threadIdx.x == 0) status[strip] = BAD_CHECKSUM;
}
