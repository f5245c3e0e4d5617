// Exports each kernel's signature, and a function that launches it on an array of pointers to arguments.
#pragma once
#include <utility>

#include "builtins.h"

namespace emulator {

// Three characters a parameter: '*' for a pointer or ' ', then NumPy's kind ('V' for any other) and size.
template <class Parameter> char* describe(char* text) {
    using T = std::remove_cv_t<std::remove_pointer_t<Parameter>>;
    *text++ = std::is_pointer_v<Parameter> ? '*' : ' ';
    if constexpr (std::is_arithmetic_v<T>) {
        *text++ = std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u';
        *text++ = '0' + sizeof(T);
    } else if constexpr (std::is_same_v<T, float2> || std::is_same_v<T, double2>) {
        *text++ = 'f';
        *text++ = std::is_pointer_v<Parameter> ? '0' + sizeof(T) / 2 : '0';
    } else {
        *text++ = 'V';
        *text++ = '0';
    }
    return text;
}

template <class... Parameters> const char* signature(void (*)(Parameters...)) {
    static char text[3 * sizeof...(Parameters) + 1];
    char* end = text;
    ((end = describe<Parameters>(end)), ...);
    return text;
}

static void** arguments;

template <class... Parameters, size_t... I>
void call(void (*kernel)(Parameters...), std::index_sequence<I...>) {
    kernel(*(Parameters*)arguments[I]...);
}
template <class... Parameters> void call(void (*kernel)(Parameters...)) {
    call(kernel, std::index_sequence_for<Parameters...>());
}

// Without a launch bound a thread may get 255 registers, and then only 256 threads fit a block.
constexpr unsigned thread_limit(unsigned threads = 256, unsigned = 0) { return threads; }

}  // namespace emulator

#define EXPORT_KERNEL(name, ...)                                                                         \
    extern "C" const char* signature_of_##name() { return emulator::signature(name); }                   \
    extern "C" const char* launch_of_##name(const unsigned* grid, const unsigned* block, void** values) { \
        if (block[0] * block[1] * block[2] > emulator::thread_limit(__VA_ARGS__))                        \
            return "the block has more threads than the kernel allows";                                  \
        emulator::arguments = values;                                                                    \
        return emulator::run_grid([] { emulator::call(name); }, grid, block);                            \
    }
