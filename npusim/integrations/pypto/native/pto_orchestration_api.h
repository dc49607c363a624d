// The calls that PyPTO's generated orchestration makes of its runtime. Here they only describe
// what is asked for: `main.cpp` passes it on, and the simulator decides what follows.
#pragma once
#include <vector>

#include "npusim_tensor.h"

constexpr int32_t INVALID_KERNEL_ID = -1;

struct PTO2TaskId {
    int64_t number = -1;

    static PTO2TaskId invalid() { return {}; }
    bool is_valid() const { return number >= 0; }
};

struct MixedKernels {
    int32_t aic_kernel_id = INVALID_KERNEL_ID;
    int32_t aiv0_kernel_id = INVALID_KERNEL_ID;
    int32_t aiv1_kernel_id = INVALID_KERNEL_ID;
};

enum class PredicateOp { NONE, EQ, NE, GT, LT, GE, LE };

struct CoreTaskPredicate {
    struct {
        const ChipTensor *tensor = nullptr;
        uint32_t ndims = 0;
        uint32_t indices[npusim::MAX_DIMS] = {};
    } operand;
    PredicateOp op = PredicateOp::NONE;
    int64_t target = 0;
};

// Everything about one task but its kernels.
struct CoreTaskArgs {
    struct Operand {
        const char *role;
        ChipTensor tensor;
        const TensorCreateInfo *to_create = nullptr;
    };
    std::vector<Operand> operands;
    std::vector<uint64_t> scalars;
    std::vector<PTO2TaskId> after;
    CoreTaskPredicate predicate;
    bool resolves_early = false;
    struct {
        int64_t blocks = 1;
        bool together = false;

        void set_block_num(int64_t count) { blocks = count; }
        void set_core_num(int64_t count) { blocks = count; }
        void set_require_sync_start(bool wanted) { together = wanted; }
    } launch_spec;

    void add_input(const ChipTensor &tensor) { operands.push_back({"in", tensor}); }
    void add_inout(const ChipTensor &tensor) { operands.push_back({"inout", tensor}); }
    void add_output(const ChipTensor &tensor) { operands.push_back({"out", tensor}); }
    void add_output(const TensorCreateInfo &info) { operands.push_back({"new", info.layout, &info}); }
    void add_no_dep(const ChipTensor &tensor) { operands.push_back({"untracked", tensor}); }
    template <typename T> void add_scalar(T value) { scalars.push_back(to_u64(value)); }
    void set_dependencies(const PTO2TaskId *tasks, uint32_t count) { after.assign(tasks, tasks + count); }
    void set_predicate(const CoreTaskPredicate &condition) { predicate = condition; }
    void set_allow_early_resolve(bool allowed = true) { resolves_early = allowed; }
    template <typename... Any> void dump(const Any &...) {}  // It only serves the card's profiler.
};

struct TaskOutputTensors {
    PTO2TaskId id;
    std::vector<const ChipTensor *> created;  // They outlive this object.

    PTO2TaskId task_id() const { return id; }
    const ChipTensor &get_ref(uint32_t index, NPUSIM_LINE) const {
        npusim::require(index < created.size(), "the task created no such tensor", line);
        return *created[index];
    }
};

// The arguments of the whole program.
struct ChipTaskArgs {
    std::vector<ChipTensor> tensors;
    std::vector<uint64_t> scalars;

    const ChipTensor &tensor(uint32_t index, NPUSIM_LINE) const {
        npusim::require(index < tensors.size(), "the program was given too few tensors", line);
        return tensors[index];
    }
    uint64_t scalar(uint32_t index, NPUSIM_LINE) const {
        npusim::require(index < scalars.size(), "the program was given too few scalars", line);
        return scalars[index];
    }
};

struct PTO2OrchestrationConfig {
    int expected_arg_count;
};

enum class PTO2ScopeMode { AUTO, MANUAL };

namespace npusim {
// While one is open with `MANUAL`, tasks have only the dependencies that they state.
class Scope {
    bool was_manual;

public:
    explicit Scope(int line, PTO2ScopeMode mode = PTO2ScopeMode::AUTO);
    ~Scope();
};

TaskOutputTensors allocate(const CoreTaskArgs &args);
uint64_t read(const ChipTensor &tensor, uint32_t rank, const uint32_t indices[], int line);
void write(const ChipTensor &tensor, uint32_t rank, const uint32_t indices[], uint64_t bits, int line);
}  // namespace npusim

#define PTO2_SCOPE(...) if (npusim::Scope npusim_scope{__LINE__, __VA_ARGS__}; true)

int32_t rt_available_cluster_count();
inline int32_t rt_available_aiv_count() { return 2 * rt_available_cluster_count(); }

TaskOutputTensors rt_submit_task(const MixedKernels &kernels, const CoreTaskArgs &args, NPUSIM_LINE);

inline TaskOutputTensors rt_submit_aic_task(int32_t kernel, const CoreTaskArgs &args, NPUSIM_LINE) {
    return rt_submit_task({kernel}, args, line);
}

inline TaskOutputTensors rt_submit_aiv_task(int32_t kernel, const CoreTaskArgs &args, NPUSIM_LINE) {
    return rt_submit_task({INVALID_KERNEL_ID, kernel}, args, line);
}

inline TaskOutputTensors rt_submit_dummy_task(const CoreTaskArgs &args, NPUSIM_LINE) {
    return rt_submit_task({}, args, line);
}

template <typename... Infos> TaskOutputTensors alloc_tensors(const Infos &...infos) {
    CoreTaskArgs args;
    (args.add_output(static_cast<const TensorCreateInfo &>(infos)), ...);
    return npusim::allocate(args);
}

template <typename T = uint64_t>
T get_tensor_data(const ChipTensor &tensor, uint32_t rank, const uint32_t indices[], NPUSIM_LINE) {
    return from_u64<T>(npusim::read(tensor, rank, indices, line));
}

template <typename T = uint64_t>
void set_tensor_data(const ChipTensor &tensor, uint32_t rank, const uint32_t indices[], T value, NPUSIM_LINE) {
    npusim::write(tensor, rank, indices, to_u64(value), line);
}

// The names that PyPTO wrote before August 2026.
using Tensor = ChipTensor;
using Arg = CoreTaskArgs;
using L0TaskArgs = CoreTaskArgs;
using L0TaskPredicate = CoreTaskPredicate;
using ChipStorageTaskArgs = ChipTaskArgs;
using L2TaskArgs = ChipTaskArgs;
inline ChipTensor from_tensor_arg(const ChipTensor &tensor) { return tensor; }
