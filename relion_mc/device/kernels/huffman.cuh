// Reading Deflate's bits and canonical Huffman codes (RFC 1951, section 3.2.2), one stream a thread.
#pragma once
#include "decoding.cuh"

// Least significant bit first. Past the stream's end it repeats the last word, and `overran` says so.
struct BitReader {
    const u32* words;
    u32 bit, end_bit;
    u32 low, high, ahead;  // Three words from `bit` on; the last is loaded long before its use.

    __device__ __forceinline__ BitReader(const u8* data, i64 offset, u32 length)
        : words((const u32*)data + (offset >> 2)), bit(8 * (offset & 3)), end_bit(bit + 8 * length) {
        low = load(0), high = load(1), ahead = load(2);
    }

    __device__ __forceinline__ u32 load(u32 word) const { return __ldg(words + min(word, end_bit / 32)); }
    __device__ __forceinline__ bool overran() const { return bit > end_bit; }
    __device__ __forceinline__ u32 peek() const { return __funnelshift_r(low, high, bit); }

    // At most 32 bits.
    __device__ __forceinline__ void skip(u32 count) {
        bool crosses = bit % 32 + count >= 32;
        bit += count;
        if (crosses) low = high, high = ahead, ahead = load(bit / 32 + 2);
    }

    __device__ __forceinline__ u32 take(u32 count) {
        u32 value = peek() & ((1u << count) - 1);
        skip(count);
        return value;
    }

    __device__ __forceinline__ void skip_to_byte() { skip(-bit & 7); }

    // A warp waits for its slowest lane, so ask the cache early for what the lanes will soon read.
    __device__ __forceinline__ void prefetch() const {
#ifdef __CUDA_ARCH__
        asm volatile("prefetch.global.L2 [%0];" ::"l"(words + min(bit + 1024, end_bit) / 32));
#endif
    }
};

constexpr u32 MAX_CODE_BITS = 15;
constexpr u32 NO_SYMBOL = 0xffff;

// The shared memory of one code for each of THREADS threads. A thread has a column, so banks rarely clash.
template <class Symbol, int SYMBOLS, int THREADS> struct CodeColumns {
    Symbol sorted[SYMBOLS][THREADS];         // By code length, then by value.
    u16 shifts[MAX_CODE_BITS + 1][THREADS];  // By code length: a code's place in `sorted`, less the code.
};

// Decodes without a look-up table and without branches. Aligned to 15 bits, the codes of each length lie
// below a limit, so the number of limits that the next 15 bits reach gives the length.
template <class Columns> struct HuffmanCode {
    Columns& columns;
    u32 limits[8];  // Two to a register, for lengths 0 to 15.

    // Returns false if there are more codes than their lengths allow.
    __device__ __forceinline__ bool build(const u8* lengths, u32 count) {
        auto tally = [&](u32 length) -> u16& { return columns.shifts[length][threadIdx.x]; };
        for (u32 length = 0; length <= MAX_CODE_BITS; length++) tally(length) = 0;
        for (u32 symbol = 0; symbol < count; symbol++) tally(lengths[symbol])++;
        u32 limit = 0, place = 0;
        limits[0] = 0;
#pragma unroll
        for (u32 length = 1; length <= MAX_CODE_BITS; length++) {
            u32 codes = tally(length);
            tally(length) = place;
            place += codes;
            limit += codes << (MAX_CODE_BITS - length);
            limits[length / 2] = length % 2 ? limits[length / 2] | limit << 16 : limit;
        }
        for (u32 symbol = 0; symbol < count; symbol++)
            if (u32 length = lengths[symbol]) columns.sorted[tally(length)++][threadIdx.x] = symbol;
#pragma unroll
        for (u32 length = 1; length <= MAX_CODE_BITS; length++)
            tally(length) -= u16(limits[length / 2] >> 16 * (length % 2)) >> (MAX_CODE_BITS - length);
        return limit <= 1u << MAX_CODE_BITS;
    }

    // The symbol that `bits` start with, or NO_SYMBOL, and the length of its code.
    __device__ __forceinline__ u32 decode(u32 bits, u32& length) const {
        u32 code = __brev(bits) >> (32 - MAX_CODE_BITS);
        u32 twice = code * 0x10001 + 0x80008000, reached = 0;
#pragma unroll
        for (int i = 0; i < 8; i++) reached |= ((twice - limits[i]) & 0x80008000) >> i;
        length = __popc(reached);
        if (length > MAX_CODE_BITS) return NO_SYMBOL;
        u16 place = (code >> (MAX_CODE_BITS - length)) + columns.shifts[length][threadIdx.x];
        return columns.sorted[place][threadIdx.x];
    }
};
