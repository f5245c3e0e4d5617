// Reading Deflate's bits and canonical Huffman codes (RFC 1951, section 3.2.2), one stream a thread.
#pragma once
#include "decoding.cuh"

constexpr u32 BUFFER_WORDS = 32;

// Reads least significant bit first from the thread's column of a buffer in shared memory, because a warp
// that reads global memory waits at every symbol for some lane's cache miss. Past the stream's end the bits
// are arbitrary, and `overran` says so.
template <int THREADS> struct BitReader {
    u32 (*buffer)[THREADS];
    const uint4* quads;
    u32 end_bit;
    u32 origin, bit;  // Where the buffer starts in the stream, and the next bit in the buffer.

    __device__ __forceinline__ BitReader(u32 (*buffer)[THREADS], const u8* data, i64 offset, u32 length)
        : buffer(buffer), quads((const uint4*)data + (offset >> 4)), end_bit(8 * ((offset & 15) + length)),
          origin(0), bit(8 * (offset & 15)) {}

    // Buffers at least the next 800 bits.
    __device__ __forceinline__ void refill() {
        origin += bit - bit % 128;
        bit %= 128;
#pragma unroll
        for (u32 i = 0; i < BUFFER_WORDS / 4; i++) {
            uint4 quad = __ldg(quads + min(origin / 128 + i, end_bit / 128));
            buffer[4 * i][threadIdx.x] = quad.x;
            buffer[4 * i + 1][threadIdx.x] = quad.y;
            buffer[4 * i + 2][threadIdx.x] = quad.z;
            buffer[4 * i + 3][threadIdx.x] = quad.w;
        }
    }

    // Whether a symbol pair of up to 48 bits can be read without a refill.
    __device__ __forceinline__ bool stocked() const { return bit < 32 * (BUFFER_WORDS - 3); }
    __device__ __forceinline__ bool overran() const { return position() > end_bit; }
    __device__ __forceinline__ u32 position() const { return origin + bit; }
    __device__ __forceinline__ void skip(u32 count) { bit += count; }
    __device__ __forceinline__ void skip_to_byte() { bit += -bit & 7; }

    __device__ __forceinline__ u32 peek() const {
        return __funnelshift_r(buffer[bit / 32][threadIdx.x], buffer[bit / 32 + 1][threadIdx.x], bit);
    }

    __device__ __forceinline__ u32 take(u32 count) {
        u32 value = peek() & ((1u << count) - 1);
        skip(count);
        return value;
    }
};

constexpr u32 MAX_CODE_BITS = 15;
constexpr u32 NO_SYMBOL = 0xffff;

// The shared memory of one code for each of THREADS threads. A thread has a column, so banks rarely clash.
// It holds the COMMON symbols with the shortest codes. Counting movies use no more, and shared memory limits how
// many threads run at once.
template <class Symbol, int ALL_SYMBOLS, int COMMON_SYMBOLS, int THREADS> struct CodeColumns {
    static constexpr u32 SYMBOLS = ALL_SYMBOLS, COMMON = COMMON_SYMBOLS, WIDTH = THREADS;
    Symbol sorted[COMMON][THREADS];          // By code length, then by value.
    u16 shifts[MAX_CODE_BITS + 1][THREADS];  // By code length: a code's place in `sorted`, less the code.
};

// Decodes without a look-up table and without branches. Aligned to 15 bits, the codes of each length lie
// below a limit, so the number of limits that the next 15 bits reach gives the length.
template <class Columns> struct HuffmanCode {
    Columns* columns;
    u16 (*rare)[Columns::WIDTH];  // The rest of `sorted`, in global memory.
    u32 limits[8];                // Two to a register, for lengths 0 to 15.

    // A code of one column is built by thread 0, and any thread may decode with it.
    __device__ __forceinline__ static u32 column() { return Columns::WIDTH == 1 ? 0 : threadIdx.x; }

    __device__ __forceinline__ void put(u32 place, u32 symbol) {
        if (Columns::COMMON == Columns::SYMBOLS || place < Columns::COMMON) columns->sorted[place][threadIdx.x] = symbol;
        else rare[place - Columns::COMMON][threadIdx.x] = symbol;
    }

    __device__ __forceinline__ u32 symbol_at(u32 place) const {
        u32 symbol = columns->sorted[min(place, Columns::COMMON - 1)][column()];
        if (Columns::COMMON <= place && place < Columns::SYMBOLS) symbol = rare[place - Columns::COMMON][column()];
        return symbol;
    }

    // Returns false if there are more codes than their lengths allow.
    __device__ __forceinline__ bool build(const u8 (*lengths)[Columns::WIDTH], u32 count) {
        auto tally = [&](u32 length) -> u16& { return columns->shifts[length][threadIdx.x]; };
        for (u32 length = 0; length <= MAX_CODE_BITS; length++) tally(length) = 0;
#pragma unroll 8
        for (u32 symbol = 0; symbol < count; symbol++) tally(lengths[symbol][threadIdx.x])++;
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
#pragma unroll 8
        for (u32 symbol = 0; symbol < count; symbol++)
            if (u32 length = lengths[symbol][threadIdx.x]) put(tally(length)++, symbol);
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
        length = __popc(reached & ~0x01000000);  // The last limit does not add a bit: it ends the codes.
        u16 place = (code >> (MAX_CODE_BITS - length)) + columns->shifts[length][column()];
        u32 symbol = symbol_at(place);
        return reached & 0x01000000 ? NO_SYMBOL : symbol;
    }
};
