/* The workloads of wick-bench in libtorch. scripts/compare builds it. Prints one line of JSON.
 *
 * libtorch's own AdamW and clipping ("stock") go through the tensors one op at a time. "fused" calls the kernels that
 * Python's fused=True and foreach=True use, which libtorch has but does not wrap. */
#include <cstdio>
#include <functional>
#include <string>
#include <vector>

#include <torch/torch.h>

#include "models.hpp"

extern "C" {
#include "../measure.h"
}

namespace {

using tensors = std::vector<torch::Tensor>;
using action = std::function<void()>;

/* `prepare` runs before each step and is not timed; steps.py gives the reasons for it. */
struct task {
    action prepare, step;
    tensors parameters;
};

tensors grads_of(const tensors &parameters) {
    tensors grads;
    for (const auto &parameter : parameters) {
        grads.push_back(parameter.grad());
    }
    return grads;
}

action stock_update(const tensors &parameters) {
    auto optimizer = std::make_shared<torch::optim::AdamW>(parameters);
    return [=] {
        torch::nn::utils::clip_grad_norm_(parameters, 1.0);
        optimizer->step();
    };
}

action fused_update(const tensors &parameters) {
    tensors exp_avgs, exp_avg_sqs;
    for (const auto &parameter : parameters) {
        exp_avgs.push_back(torch::zeros_like(parameter));
        exp_avg_sqs.push_back(torch::zeros_like(parameter));
    }
    torch::Tensor step = torch::zeros({});
    tensors steps(parameters.size(), step);
    return [=] {
        torch::NoGradGuard no_grad;
        tensors grads = grads_of(parameters);
        torch::Tensor norm = torch::stack(at::_foreach_norm(grads, 2)).norm();
        at::_foreach_mul_(grads, (norm + 1e-6).reciprocal().clamp_max(1.0));
        step.add_(1);
        at::_fused_adamw_(parameters, grads, exp_avgs, exp_avg_sqs, {}, steps, 1e-3, 0.9, 0.999, 1e-2, 1e-8, false,
                          false);
    };
}

using update_maker = action (*)(const tensors &);

task training_task(torch::nn::Sequential model, const torch::Tensor &batch, int64_t classes, update_maker make_update) {
    tensors parameters = model->parameters();
    action update = make_update(parameters);
    torch::Tensor targets = torch::zeros({batch.is_floating_point() ? batch.size(0) : batch.numel()}, torch::kInt64);
    action step = [=]() mutable {
        for (auto &parameter : parameters) {
            parameter.mutable_grad().reset();
        }
        torch::nn::functional::cross_entropy(model->forward(batch).flatten(0, -2), targets).backward();
        update();
    };
    return {[=] { targets.random_(0, classes); }, step, parameters};
}

task update_task(const std::vector<int64_t> &lengths, update_maker make_update) {
    tensors parameters;
    for (int64_t length : lengths) {
        parameters.push_back(torch::full({length}, 0.5).requires_grad_());
        parameters.back().mutable_grad() = torch::rand({length});
    }
    return {[grads = grads_of(parameters)] { at::_foreach_mul_(grads, 2.0); }, make_update(parameters), parameters};
}

std::vector<int64_t> small_lengths() {
    std::vector<int64_t> lengths;
    for (int64_t i = 0; i < 1000; i++) {
        lengths.push_back(64 + 64 * (i % 8));
    }
    return lengths;
}

std::vector<int64_t> gpt2_lengths() {
    const int64_t w = 768;
    std::vector<int64_t> lengths = {50257 * w, 1024 * w};
    for (int block = 0; block < 12; block++) {
        lengths.insert(lengths.end(), {w, w, 3 * w * w, 3 * w, w * w, w, w, w, 4 * w * w, 4 * w, 4 * w * w, w});
    }
    lengths.insert(lengths.end(), {w, w});
    return lengths;
}

task task_named(const std::string &name, update_maker make_update) {
    if (name == "tiny") {
        return training_task(models::perceptron({64, 64}, 10), torch::randn({32, 64}), 10, make_update);
    }
    if (name == "mlp") {
        return training_task(models::perceptron({784, 512, 256}, 10), torch::randn({128, 784}), 10, make_update);
    }
    if (name == "resnet") {
        return training_task(models::resnet(10), torch::randn({64, 1, 28, 28}), 10, make_update);
    }
    if (name == "gpt") {
        return training_task(torch::nn::Sequential(models::gpt(256, 128, 4, 128, 4)),
                             torch::randint(256, {16, 128}, torch::kInt64), 256, make_update);
    }
    if (name == "update-small" || name == "update-large") {
        return update_task(name == "update-small" ? small_lengths() : gpt2_lengths(), make_update);
    }
    return {};
}

int usage() {
    std::fputs("usage: libtorch-steps WORKLOAD THREADS SECONDS stock|fused\n", stderr);
    return BENCH_EXIT_USAGE;
}

} // namespace

int main(int argc, char **argv) {
    double threads = 0;
    double seconds = 0;
    const std::string mode = argc == 5 ? argv[4] : "";
    if ((mode != "stock" && mode != "fused") ||
        !bench_parse("THREADS", argv[2], 1, BENCH_MAX_THREADS, true, &threads) ||
        !bench_parse("SECONDS", argv[3], 0, 3600, false, &seconds)) {
        return usage();
    }
    torch::set_num_threads(static_cast<int>(threads));
    task chosen = task_named(argv[1], mode == "fused" ? fused_update : stock_update);
    if (!chosen.step) {
        return usage();
    }
    auto prepare = [](void *user) { static_cast<task *>(user)->prepare(); };
    auto step = [](void *user) {
        static_cast<task *>(user)->step();
        return true;
    };
    double ms_per_step = bench_median_ms({prepare, step, &chosen, nullptr}, seconds);
    long long parameters = 0;
    for (const auto &parameter : chosen.parameters) {
        parameters += parameter.numel();
    }
    std::printf("{\"ms_per_step\": %.6g, \"rss_mib\": %.1f, \"parameters\": %lld}\n", ms_per_step, bench_peak_rss_mib(),
                parameters);
}
