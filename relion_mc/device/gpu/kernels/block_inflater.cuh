// A block of threads inflates a long zlib stream, or a part of one, Deflate block by Deflate block.
// Thread 0 reads the header. Each thread then decodes one span of the following bits from a guessed start, and again
// from where the thread before it has ended, until all agree. Huffman codes fall into step by themselves, so a few
// passes do (Weissenberger and Schmidt 2018, Proc. ICPP 47, 27). All threads then expand the tokens. A Deflate block
// without matches, as `relion_mc compress` writes them, needs no tokens: its bytes go straight to the output.
#pragma once
#define DEFLATE_THREADS 1
#include "adler.cuh"
#include "inflater.cuh"

#ifndef STREAM_THREADS
#define STREAM_THREADS 512
#endif
#ifndef SPAN_BITS
#define SPAN_BITS 512
#endif
#ifndef LITERAL_SPAN_BITS  // Shorter, since literals alone have codes of a bit or two.
#define LITERAL_SPAN_BITS 128
#endif

constexpr u32 THREADS = STREAM_THREADS;
constexpr u32 TOKEN_CAPACITY = 64 * THREADS;  // As in decode.py.
constexpr u32 STEP_BYTES = 5888, STORED_AT_ONCE = 8192, NO_BIT = 0xffffffff;
static_assert(SPAN_BITS <= TOKEN_CAPACITY, "one span's tokens must fit");

__device__ __forceinline__ u32 span_bits(bool has_matches) { return has_matches ? SPAN_BITS : LITERAL_SPAN_BITS; }

// A look-up table for a code's short words.
template <class Columns, u32 BITS> struct TabledCode {
    HuffmanCode<Columns> code;
    u16 table[1 << BITS];  // symbol << 4 | length, or 0.

    __device__ __forceinline__ void fill_table() {
        for (u32 bits = threadIdx.x; bits < 1 << BITS; bits += THREADS) {
            u32 length, symbol = code.decode(bits, length);
            table[bits] = length <= BITS && symbol != NO_SYMBOL ? symbol << 4 | length : 0;
        }
    }

    __device__ __forceinline__ u32 decode(u32 bits, u32& length) const {
        u32 entry = table[bits % (1 << BITS)];
        length = entry % 16;
        return entry ? entry / 16 : code.decode(bits, length);
    }
};

// Reads from global memory, and keeps two words in registers. It skips at most 32 bits at once.
struct SpanReader {
    const u32* words;
    u32 last_word, bit, low, high;

    __device__ __forceinline__ SpanReader(const u32* words, u32 end_bit, u32 bit)
        : words(words), last_word(end_bit / 32), bit(bit), low(load(bit / 32)), high(load(bit / 32 + 1)) {}

    __device__ __forceinline__ u32 load(u32 word) const { return __ldg(words + min(word, last_word)); }
    __device__ __forceinline__ u32 peek() const { return __funnelshift_r(low, high, bit); }

    __device__ __forceinline__ void skip(u32 count) {
        if (bit % 32 + count >= 32) low = high, high = load(bit / 32 + 2);
        bit += count;
    }

    __device__ __forceinline__ u32 take(u32 count) {
        const u32 value = peek() & ((1u << count) - 1);
        skip(count);
        return value;
    }
};

// As `read_token`, for a Deflate block without matches.
template <class Literals> __device__ __forceinline__ u32 read_literal(SpanReader& reader, const Literals& literals, Fault& fault) {
    u32 used, symbol = literals.decode(reader.peek(), used);
    reader.skip(used);
    if (symbol > END_OF_BLOCK) fault = BAD_CODE;
    return symbol < END_OF_BLOCK ? ONE_LITERAL | symbol : 0;
}

// What a thread found in its span. It stops early at the end of the Deflate block, or at a fault.
struct Span {
    u32 end_bit, tokens;
    bool stops;
    Fault fault;
};

struct SharedState {
    union {
        u32 span_ends[THREADS];
        u16 sources[STEP_BYTES];  // For each byte of a step: its value, or POINTER + the place of an equal one.
    };
    TabledCode<LiteralColumns, 10> literals;
    TabledCode<DistanceColumns, 8> distances;
    LiteralColumns literal_columns;
    DistanceColumns distance_columns;
    u16 rare_literals[LiteralColumns::SYMBOLS - LiteralColumns::COMMON][1];
    u32 buffer[BUFFER_WORDS][1];
    u8 code_lengths[288 + 32][1];
    BlockHeader header;
    Span taken;  // What the block has just read: a header, or some spans.
    u32 first_stop, step_bytes, checksum;
};
constexpr u32 POINTER = 256 + HISTORY_BYTES;

// A strip's stored bytes, with their bits counted from an aligned word.
struct Stream {
    const u32* words;
    u32 first_bit, end_bit;

    __device__ __forceinline__ Stream(const u8* data, i64 offset, u32 length)
        : words((const u32*)(data + offset - offset % 16)), first_bit(8 * (offset % 16)), end_bit(first_bit + 8 * length) {}
};

// Scratch for at least TOKEN_CAPACITY tokens. What it has beyond that keeps the tokens of the first Deflate blocks.
struct TokenList {
    u32* first;
    u32 spare, used;
    u32 kept, kept_end_bit;  // Of whole blocks.

    __device__ __forceinline__ u32* next() const { return first + used; }

    __device__ __forceinline__ void add(u32 count) {
        if (used + count <= spare) used += count;
        else keep_no_more();
    }

    __device__ __forceinline__ void keep_no_more() { spare = 0; }

    __device__ __forceinline__ void end_block(u32 bit) {
        if (spare) kept = used, kept_end_bit = bit;
    }
};

// What inflating a stream, or a part of one, has shown.
struct Outcome {
    Adler<THREADS> adler;  // Summed over the threads.
    Fault fault;
    u32 produced, checksum, too_wide;

    __device__ __forceinline__ Fault verdict(const StripRows& rows) {
        if (fault) return fault;
        if (produced < rows.bytes) return TOO_SHORT;
        adler.move_end_back(rows.padded_bytes - produced);
        return adler.checksum(produced) != checksum ? BAD_CHECKSUM : too_wide ? TOO_WIDE : GOOD;
    }
};

using History = u32[HISTORY_BYTES / 4 + 1];

// Holds the last bytes in a ring of shared memory, and stores them in the strip's rows piece by piece.
struct RowOutput {
    static constexpr bool KNOWS_PLACE = true;
    History& history;
    StripRows rows;
    Adler<THREADS> adler;

    __device__ __forceinline__ u8& operator[](u32 place) { return ((u8*)history)[place % HISTORY_BYTES]; }
    __device__ __forceinline__ u32 room() const { return rows.padded_bytes; }

    // Stores the piece that holds the byte before `end`, up to there.
    __device__ __forceinline__ void store_piece(u32 end) {
        const u32 start = (end - 1) / STORED_AT_ONCE * STORED_AT_ONCE;
        const u32* piece = history + start % HISTORY_BYTES / 4;
        __syncthreads();
        adler.add(piece, end - start, rows.padded_bytes - start);
        rows.template store<THREADS>(piece, start, end - start);
    }
};

// Every thread calls every method, and holds the same `bit`, `produced` and `fault`.
template <class Output> struct BlockInflater {
    SharedState& shared;
    const u32* words;
    u32 end_bit, bit;
    TokenList tokens;
    Output output;
    u32 produced;
    Fault fault;
    bool reaches_too_far;  // By the matches that this thread has expanded.

    // Thread 0 calls `read` with a serial inflater at the present bit.
    template <class Read> __device__ __forceinline__ void read_serially(Read read) {
        __syncthreads();
        if (threadIdx.x == 0) {
            Inflater inflater{{shared.buffer, (const u8*)words, 0, end_bit / 8}, {},
                              {&shared.literal_columns, shared.rare_literals}, {&shared.distance_columns, nullptr}};
            inflater.reader.skip(bit);
            read(inflater);
            shared.taken = {inflater.reader.position(), 0, false, inflater.reader.overran() ? TOO_SHORT : inflater.fault};
        }
        __syncthreads();
        bit = shared.taken.end_bit, fault = shared.taken.fault;
    }

    // If it WRITES, `before` tokens of other spans precede this one's.
    template <bool MATCHES, bool WRITES> __device__ __forceinline__ Span read_span(u32 start_bit, u32 limit_bit, u32 before) {
        SpanReader reader(words, end_bit, start_bit);
        Span span{};
        while (reader.bit < limit_bit && !span.stops) {
            u32 token = MATCHES ? read_token(reader, shared.literals, shared.distances, span.fault)
                                : read_literal(reader, shared.literals, span.fault);
            if (reader.bit > end_bit) span.fault = TOO_SHORT;
            span.stops = !token || span.fault;
            if (WRITES && token && MATCHES) tokens.next()[before + span.tokens] = token;
            if (WRITES && token && !MATCHES) output[produced + before + span.tokens] = token % 256;
            span.tokens += token != 0;
        }
        span.end_bit = reader.bit;
        return span;
    }

    // Lists the tokens of up to `count` spans, or without MATCHES puts their bytes into the output's ring, short of those
    // that are not stored yet. The result is for all spans that were taken.
    template <bool MATCHES> __device__ __forceinline__ Span read_spans(u32 count) {
        const u32 capacity = MATCHES ? TOKEN_CAPACITY : HISTORY_BYTES - produced % STORED_AT_ONCE;
        u32 start_bit = bit + threadIdx.x * span_bits(MATCHES), last;
        const u32 limit_bit = start_bit + span_bits(MATCHES);
        Span span{};
        bool is_stale = threadIdx.x < count;
        if (threadIdx.x == 0) shared.first_stop = count - 1;
        __syncthreads();
        do {
            if (is_stale) span = read_span<MATCHES, false>(start_bit, limit_bit, 0);
            shared.span_ends[threadIdx.x] = span.end_bit;
            if (span.stops) atomicMin(&shared.first_stop, threadIdx.x);
            __syncthreads();
            last = shared.first_stop;
            is_stale = 0 < threadIdx.x && threadIdx.x <= last && shared.span_ends[threadIdx.x - 1] != start_bit;
            if (is_stale) start_bit = shared.span_ends[threadIdx.x - 1];
            __syncthreads();
            if (threadIdx.x == 0) shared.first_stop = count - 1;
        } while (__syncthreads_or(is_stale));

        const u32 before = block_prefix<THREADS>(span.tokens).before;
        const bool is_taken = threadIdx.x <= last && before + span.tokens <= capacity;
        if (is_taken) read_span<MATCHES, true>(start_bit, limit_bit, before);
        span.tokens += before;
        if (threadIdx.x + 1 == __syncthreads_count(is_taken)) shared.taken = span;
        __syncthreads();
        return shared.taken;
    }

    // Sources before the step are looked up at once. A match that overlaps itself repeats its first bytes.
    __device__ __forceinline__ void list_sources(u32 token, u32 start) {
        const int distance = token_distance(token), length = token_length(token);
        reaches_too_far |= Output::KNOWS_PLACE && u32(distance) > produced + start;
        if (!distance) shared.sources[start] = token % 256;
        for (int i = 0, from = start - distance; distance && i < length; i++) {
            shared.sources[start + i] = from < 0 ? output[produced + from] : POINTER + from;
            if (++from == int(start)) from -= distance;
        }
    }

    // Each thread follows the pointers of its bytes, and shortens them for the others as it goes.
    __device__ __forceinline__ void follow_sources(u32 bytes) {
        volatile u16* sources = shared.sources;
        for (u32 i = threadIdx.x; i < bytes; i += THREADS) {
            u32 source = sources[i];
            while (source >= POINTER) sources[i] = source = sources[source - POINTER];
            output[produced + i] = source;
        }
    }

    // Counts bytes that are now in the output's ring, and stores the pieces that they complete.
    __device__ __forceinline__ void advance(u32 bytes) {
        u32 piece_end = produced - produced % STORED_AT_ONCE + STORED_AT_ONCE;
        produced += bytes;
        if (produced > output.room()) fault = TOO_LONG;
        for (; piece_end <= produced && !fault; piece_end += STORED_AT_ONCE) output.store_piece(piece_end);
    }

    // A step takes a token a thread, as far as their bytes fit.
    __device__ __forceinline__ void expand(const u32* list, u32 count) {
        auto load = [&](u32 first) { return first + threadIdx.x < count ? list[first + threadIdx.x] : 0; };
        for (u32 first = 0, token = load(0); first < count && !fault;) {
            const Prefix prefix = block_prefix<THREADS>(token_length(token));
            const bool fits = prefix.before + token_length(token) <= STEP_BYTES;
            if (fits && token) list_sources(token, prefix.before);
            if (!fits && prefix.before <= STEP_BYTES) shared.step_bytes = prefix.before;
            first += __syncthreads_count(fits);
            token = load(first);
            const u32 bytes = prefix.total <= STEP_BYTES ? prefix.total : shared.step_bytes;
            follow_sources(bytes);
            advance(bytes);
        }
        if (__syncthreads_or(reaches_too_far)) fault = BAD_DISTANCE;
    }

    __device__ __forceinline__ u32 read_stored_bytes(u32 count) {
        if (bit + 8 * count > end_bit) fault = TOO_SHORT;
        for (u32 i = threadIdx.x; i < count && !fault; i += THREADS)
            tokens.next()[i] = ONE_LITERAL | ((const u8*)words)[bit / 8 + i];
        bit += 8 * count;
        __syncthreads();
        return count;
    }

    // Decoding beyond a block's end is wasted, so its first spans cover little more than the last block had.
    __device__ __forceinline__ void read_block(BlockHeader header, u32 expected_bits) {
        u32 spans = min(expected_bits / span_bits(!header.lacks_matches) * 9 / 8 + 32, THREADS);
        for (bool has_ended = false; !has_ended && !fault; spans = min(4 * spans, THREADS)) {
            u32 count;
            if (header.lacks_matches) {
                const Span taken = read_spans<false>(spans);
                bit = taken.end_bit, has_ended = taken.stops, fault = taken.fault;
                if (!fault) advance(taken.tokens);
                tokens.keep_no_more();
                continue;
            }
            if (header.is_stored) {
                count = read_stored_bytes(min(header.stored_bytes, TOKEN_CAPACITY));
                header.stored_bytes -= count;
                has_ended = !header.stored_bytes;
            } else {
                const Span taken = read_spans<true>(spans);
                count = taken.tokens, bit = taken.end_bit, has_ended = taken.stops, fault = taken.fault;
            }
            if (!fault) expand(tokens.next(), count);
            tokens.add(count);
        }
    }

    __device__ __forceinline__ void read_stream_header() {
        read_serially([](Inflater& inflater) { inflater.read_stream_header(); });
    }

    // Reads Deflate blocks until one ends at `stop_bit` or beyond. Tells whether the stream's last was among them.
    __device__ __forceinline__ bool read_blocks(u32 stop_bit) {
        bool is_last = false;
        for (u32 block_bits = THREADS * SPAN_BITS; !is_last && !fault && bit < stop_bit;) {
            read_serially([&](Inflater& inflater) {
                shared.header = inflater.read_block_header(shared.code_lengths);
                shared.literals.code = inflater.literals, shared.distances.code = inflater.distances;
            });
            const BlockHeader header = shared.header;
            const u32 start_bit = bit;
            if (!fault && !header.is_stored) shared.literals.fill_table(), shared.distances.fill_table();
            read_block(header, block_bits);
            if (!header.is_stored) block_bits = bit - start_bit;
            is_last = header.is_last;
            if (!is_last && !fault) tokens.end_block(bit);
        }
        return is_last;
    }

    // Stores what is left if the stream has ended. It is for an `Output` of RowOutput.
    __device__ __forceinline__ Outcome finish(bool has_ended) {
        if (has_ended && !fault) read_serially([&](Inflater& inflater) { shared.checksum = inflater.read_checksum(); });
        if (has_ended && !fault && produced % STORED_AT_ONCE) output.store_piece(produced);
        const bool too_wide = __syncthreads_or(output.rows.too_wide);
        return {output.adler.summed(), fault, produced, shared.checksum, too_wide};
    }
};
