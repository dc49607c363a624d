// A feed-forward layer for 16 tokens: out = x + silu(rms_norm(x) @ w_up) @ w_down.
//
//   npusim program examples/pypto/mlp --sanitize --arg x=random:16x128xf32
//       --arg w_up=random:128x512xf16 --arg w_down=random:512x128xf16
//
// The folder is laid out as PyPTO lays out a build, but was written for npusim.

#include "pto_orchestration_api.h"

enum Kernel { RMS_NORM, UP_PROJ, SILU, DOWN_PROJ };
constexpr int SLICES = 4, SLICE_WIDTH = 128;

extern "C" void aicpu_orchestration_entry(const ChipTaskArgs& args) {
    const ChipTensor& x = args.tensor(0).ref();
    const ChipTensor& w_up = args.tensor(1).ref();
    const ChipTensor& w_down = args.tensor(2).ref();
    const ChipTensor& out = args.tensor(3).ref();

    uint32_t narrow[] = {16, 128}, wide[] = {16, SLICES * SLICE_WIDTH};
    TensorCreateInfo normed_ci(narrow, 2, DataType::FLOAT16);
    TensorCreateInfo hidden_ci(wide, 2, DataType::FLOAT32);
    TensorCreateInfo activated_ci(wide, 2, DataType::FLOAT16);
    TaskOutputTensors made = alloc_tensors(normed_ci, hidden_ci, activated_ci);
    const ChipTensor& normed = made.get_ref(0);
    const ChipTensor& hidden = made.get_ref(1);
    const ChipTensor& activated = made.get_ref(2);

    // The runtime orders these two by itself, since one reads what the other writes.
    CoreTaskArgs norm;
    norm.add_input(x);
    norm.add_output(normed);
    norm.add_output(out);
    rt_submit_aiv_task(RMS_NORM, norm);

    CoreTaskArgs up;
    up.add_input(normed);
    up.add_input(w_up);
    up.add_output(hidden);
    up.launch_spec.set_block_num(SLICES);
    PTO2TaskId projected = rt_submit_aic_task(UP_PROJ, up).task_id();

    // It would also run the slices one by one, since each updates `out`. They add atomically, so a
    // manual scope lets them overlap. Here every dependency has to be stated.
    PTO2_SCOPE(PTO2ScopeMode::MANUAL) {
        for (int64_t first = 0; first < SLICES * SLICE_WIDTH; first += SLICE_WIDTH) {
            CoreTaskArgs silu;
            silu.add_input(hidden);
            silu.add_output(activated);
            silu.add_scalar(first);
            silu.set_dependencies(&projected, 1);
            PTO2TaskId ready = rt_submit_aiv_task(SILU, silu).task_id();

            CoreTaskArgs down;
            down.add_input(activated);
            down.add_input(w_down);
            down.add_inout(out);
            down.add_scalar(first);
            down.set_dependencies(&ready, 1);
            rt_submit_aic_task(DOWN_PROJ, down);
        }
    }
}
