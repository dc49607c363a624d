// Runs an orchestration as a child of the simulator. Standard input is a socket, which carries
// numbers from the simulator, and requests to it. A request is a line of words: its name, its line
// in the source, and its fields, with a count before each list. `requests.py` reads them.
// The compiler's `-include` puts the orchestration itself before this file.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "pto_orchestration_api.h"

namespace npusim {
constexpr rlim_t MAX_PRINTED_BYTES = 16 << 20;

static FILE *requests;
static int32_t clusters;
static uint64_t buffer_count;
static int64_t task_count;
static bool is_manual;

static uint64_t receive() {
    uint64_t number;
    if (scanf("%" SCNu64, &number) != 1) exit(1);
    return number;
}

static void put(const char *word) { fprintf(requests, "%s ", word); }
static void put(uint64_t number) { fprintf(requests, "%" PRIu64 " ", number); }
static void put(int64_t number) { fprintf(requests, "%" PRId64 " ", number); }
static void put(int32_t number) { put(int64_t{number}); }
static void put(PTO2TaskId task) { put(task.number); }

static void put_axes(const uint32_t numbers[], uint32_t rank) {
    rank = std::min(rank, MAX_DIMS);
    put(uint64_t{rank});
    for (uint32_t axis = 0; axis < rank; axis++) put(uint64_t{numbers[axis]});
}

static void put(const ChipTensor &tensor) {
    put(tensor.buffer_number);
    put(tensor.start_offset);
    put_axes(tensor.shapes, tensor.ndims);
    put_axes(tensor.strides, tensor.ndims);
    put(tensor.manual_dep);
}

static void put(const CoreTaskArgs::Operand &operand) {
    put(operand.role);
    put(operand.tensor);
}

struct Element {
    const ChipTensor &tensor;
    uint32_t rank;
    const uint32_t *indices;
};

static void put(const Element &element) {
    put(element.tensor);
    put_axes(element.indices, element.rank);
}

static void put(const CoreTaskPredicate &predicate) {
    const auto &[tensor, rank, indices] = predicate.operand;
    put(tensor ? static_cast<int32_t>(predicate.op) : 0);
    if (tensor && predicate.op != PredicateOp::NONE) {
        put(Element{*tensor, rank, indices});
        put(predicate.target);
    }
}

template <typename Item> static void put(const std::vector<Item> &items) {
    put(uint64_t{items.size()});
    for (const Item &item : items) put(item);
}

template <typename... Fields> static void send(const Fields &...fields) {
    (put(fields), ...);
    fputs("\n", requests);
    fflush(requests);
}

void fail(const char *why, int line) {
    send("fail", line, why);
    exit(1);
}

Scope::Scope(int line, PTO2ScopeMode mode) : was_manual(is_manual) {
    is_manual = mode == PTO2ScopeMode::MANUAL;
    require(is_manual || !was_manual, "an automatic scope cannot lie in a manual one", line);
}

Scope::~Scope() { is_manual = was_manual; }

// Announces each tensor that `args` has the runtime allocate, and numbers it and the task.
static TaskOutputTensors create(CoreTaskArgs &args) {
    TaskOutputTensors outputs{{task_count++}, {}};
    for (auto &[role, tensor, info] : args.operands) {
        if (!info) continue;
        tensor.buffer_number = buffer_count++;
        send("buffer", info->declared_at, static_cast<int32_t>(tensor.dtype), tensor.numel(),
             info->initial_value);
        outputs.created.push_back(new ChipTensor(tensor));
    }
    return outputs;
}

TaskOutputTensors allocate(const CoreTaskArgs &args) {
    CoreTaskArgs own = args;
    TaskOutputTensors outputs = create(own);
    send("allocated", own.operands.back().to_create->declared_at);
    return outputs;
}

uint64_t read(const ChipTensor &tensor, uint32_t rank, const uint32_t indices[], int line) {
    send("read", line, Element{tensor, rank, indices});
    return receive();
}

void write(const ChipTensor &tensor, uint32_t rank, const uint32_t indices[], uint64_t bits, int line) {
    send("write", line, Element{tensor, rank, indices}, bits);
}

static ChipTaskArgs receive_arguments() {
    ChipTaskArgs args;
    args.tensors.resize(buffer_count = receive());
    for (ChipTensor &tensor : args.tensors) {
        tensor.buffer_number = &tensor - args.tensors.data();
        tensor.dtype = static_cast<DataType>(receive());
        std::vector<uint32_t> sizes(receive());
        for (uint32_t &size : sizes) size = receive();
        tensor = tensor.reshape(sizes.data(), sizes.size(), false, 0);
    }
    args.scalars.resize(receive());
    for (uint64_t &bits : args.scalars) bits = receive();
    return args;
}
}  // namespace npusim

int32_t rt_available_cluster_count() { return npusim::clusters; }

TaskOutputTensors rt_submit_task(const MixedKernels &kernels, const CoreTaskArgs &args, int line) {
    CoreTaskArgs own = args;
    TaskOutputTensors outputs = npusim::create(own);
    npusim::send("task", line, kernels.aic_kernel_id, kernels.aiv0_kernel_id, kernels.aiv1_kernel_id,
                 own.launch_spec.blocks, own.launch_spec.together, npusim::is_manual,
                 own.resolves_early, own.operands, own.scalars, own.after, own.predicate);
    return outputs;
}

int main() {
    const rlimit printed{npusim::MAX_PRINTED_BYTES, npusim::MAX_PRINTED_BYTES}, no_dump{0, 0};
    setrlimit(RLIMIT_FSIZE, &printed);
    setrlimit(RLIMIT_CORE, &no_dump);
    setvbuf(stdout, nullptr, _IOLBF, 0);
    npusim::requests = fdopen(0, "w");
    npusim::clusters = npusim::receive();
    NPUSIM_ENTRY(npusim::receive_arguments());
    npusim::send("done", 0);
}
