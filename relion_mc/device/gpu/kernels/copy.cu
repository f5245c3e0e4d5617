// Small copies between the device and pinned host memory, and clearing. On the copy engines they would wait behind the
// movies that other processes are moving.

constexpr int BYTES_PER_THREAD = sizeof(uint4);

__device__ bool is_aligned(const unsigned char* address) { return (unsigned long long)address % BYTES_PER_THREAD == 0; }

// A thread moves 16 bytes. A null source gives zeros. Each end takes them at once if it is aligned, as the host's is:
// single bytes would each cross the bus alone.
extern "C" __global__ void copy_or_clear(unsigned char* __restrict__ target, const unsigned char* __restrict__ source,
                                         long long count) {
    long long first = BYTES_PER_THREAD * ((long long)blockIdx.x * blockDim.x + threadIdx.x);
    if (first + BYTES_PER_THREAD > count) {
        for (long long i = first; i < count; i++) target[i] = source ? source[i] : 0;
        return;
    }
    union {
        uint4 whole;
        unsigned char bytes[BYTES_PER_THREAD];
    } word = {make_uint4(0, 0, 0, 0)};
    if (!is_aligned(source))
        for (int i = 0; i < BYTES_PER_THREAD; i++) word.bytes[i] = source[first + i];
    else if (source)
        word.whole = *(const uint4*)(source + first);
    if (is_aligned(target))
        *(uint4*)(target + first) = word.whole;
    else
        for (int i = 0; i < BYTES_PER_THREAD; i++) target[first + i] = word.bytes[i];
}
