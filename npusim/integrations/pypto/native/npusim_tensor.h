// Tensor descriptors as an orchestration sees them. The data stays in the simulator.
#pragma once
#include <stdint.h>
#include <string.h>

#include <algorithm>

namespace npusim {
constexpr uint32_t MAX_DIMS = 5;

// Reports a failed check to the simulator, and ends the process.
[[noreturn]] void fail(const char *why, int line);

inline void require(bool holds, const char *why, int line) {
    if (!holds) fail(why, line);
}
}  // namespace npusim

// A call's line, as a default argument. Findings about the call point there.
#define NPUSIM_LINE int line = __builtin_LINE()
#define always_assert(condition) npusim::require(condition, "this assertion fails", __LINE__)

// The names come from the command line, so that `tensors.py` has the only list of them.
enum class DataType : uint8_t { NPUSIM_DATA_TYPES };

// A scalar travels as its own bytes, in the low end of 64 bits.
template <typename T> uint64_t to_u64(T value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
}

template <typename T> T from_u64(uint64_t bits) {
    T value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// A strided view of a numbered buffer. Generated code also writes these fields itself.
struct ChipTensor {
    uint64_t buffer_number = 0;
    uint64_t start_offset = 0;  // in elements, as the strides are
    DataType dtype = DataType::FLOAT32;
    uint32_t ndims = 0;
    uint32_t shapes[npusim::MAX_DIMS] = {};
    uint32_t strides[npusim::MAX_DIMS] = {};
    bool is_contiguous = true;
    bool manual_dep = false;  // Whether the runtime leaves it out of automatic dependencies.

    const ChipTensor &ref() const { return *this; }

    uint64_t numel() const {
        uint64_t count = 1;
        for (uint32_t axis = 0; axis < ndims; axis++) count *= shapes[axis];
        return count;
    }

    ChipTensor view(const uint32_t sizes[], const uint32_t offsets[], bool manual = false) const {
        ChipTensor part = *this;
        std::copy_n(sizes, ndims, part.shapes);
        for (uint32_t axis = 0; axis < ndims && part.numel(); axis++)
            part.start_offset += uint64_t{offsets[axis]} * strides[axis];
        return part.derived(manual);
    }

    ChipTensor transpose(uint32_t one, uint32_t other, bool manual = false, NPUSIM_LINE) const {
        npusim::require(one < ndims && other < ndims, "the tensor has no such axis", line);
        ChipTensor turned = *this;
        std::swap(turned.shapes[one], turned.shapes[other]);
        std::swap(turned.strides[one], turned.strides[other]);
        return turned.derived(manual);
    }

    ChipTensor reshape(const uint32_t sizes[], uint32_t rank, bool manual = false, NPUSIM_LINE) const {
        npusim::require(is_contiguous, "a view with gaps cannot be reshaped", line);
        npusim::require(rank >= 1 && rank <= npusim::MAX_DIMS, "a tensor has 1 to 5 axes", line);
        ChipTensor dense = *this;
        dense.ndims = rank;
        for (uint32_t axis = rank, step = 1; axis--; step *= sizes[axis]) {
            dense.shapes[axis] = sizes[axis];
            dense.strides[axis] = step;
        }
        return dense.derived(manual);
    }

private:
    // Completes a changed copy. It does not inherit `manual_dep`.
    ChipTensor derived(bool manual) {
        bool dense = true;
        uint64_t step = 1;
        for (uint32_t axis = ndims; axis--; step *= shapes[axis]) dense &= strides[axis] == step;
        is_contiguous = dense || numel() == 0;
        manual_dep = manual;
        return *this;
    }
};

// A tensor that the runtime is to allocate.
struct TensorCreateInfo {
    ChipTensor layout;
    int declared_at;
    uint64_t initial_value = 0;

    TensorCreateInfo(const uint32_t sizes[], uint32_t rank, DataType dtype = DataType::FLOAT32,
                     bool manual = false, NPUSIM_LINE)
        : layout(ChipTensor().reshape(sizes, rank, manual, line)), declared_at(line) {
        layout.dtype = dtype;
    }

    template <typename T> void set_initial_value(T value) { initial_value = to_u64(value); }
};
