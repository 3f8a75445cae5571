/* The workloads of wick-bench in libtorch. scripts/compare builds it. Prints one line of JSON.
 *
 * libtorch's own AdamW and clipping ("stock") go through the tensors one op at a time. "fused" calls the kernels that
 * Python's fused=True and foreach=True use, which libtorch has but does not wrap. */
#include <cstdio>
#include <functional>
#include <map>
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

struct settings {
    update_maker make_update;
    torch::MemoryFormat image_layout;
};

task training_task(torch::nn::Sequential model, torch::Tensor batch, int64_t classes, settings chosen) {
    tensors parameters = model->parameters();
    for (auto &parameter : parameters) {
        if (parameter.dim() == 4) {
            parameter.set_data(parameter.detach().to(chosen.image_layout));
        }
    }
    if (batch.dim() == 4) {
        batch = batch.to(chosen.image_layout);
    }
    action update = chosen.make_update(parameters);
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

task gpt_task(int64_t vocabulary, int64_t context, int layers, int64_t width, int64_t heads, torch::IntArrayRef batch,
              settings chosen) {
    return training_task(torch::nn::Sequential(models::gpt(vocabulary, context, layers, width, heads)),
                         torch::randint(vocabulary, batch, torch::kInt64), vocabulary, chosen);
}

task task_named(const std::string &name, settings chosen) {
    auto classify = [=](torch::nn::Sequential model, torch::IntArrayRef batch, int64_t classes) {
        return training_task(model, torch::randn(batch), classes, chosen);
    };
    auto frozen = [](torch::nn::Sequential model) {
        model->eval();
        return model;
    };
    using namespace models;
    const std::map<std::string, std::function<task()>> tasks = {
        {"tiny",
         [&] {
             return classify(perceptron({64, 64}, 10), {32, 64}, 10);
         }},
        {"mlp",
         [&] {
             return classify(perceptron({784, 512, 256}, 10), {128, 784}, 10);
         }},
        {"resnet",
         [&] {
             return classify(resnet(10), {64, 1, 28, 28}, 10);
         }},
        {"gpt",
         [&] {
             return gpt_task(256, 128, 4, 128, 4, {16, 128}, chosen);
         }},
        {"update-small", [&] { return update_task(small_lengths(), chosen.make_update); }},
        {"update-large", [&] { return update_task(gpt2_lengths(), chosen.make_update); }},
        {"resnet18",
         [&] {
             return classify(resnet18(1000), {8, 3, 224, 224}, 1000);
         }},
        {"mobilenet",
         [&] {
             return classify(mobilenet(1000), {8, 3, 224, 224}, 1000);
         }},
        {"gpt2",
         [&] {
             return gpt_task(50257, 1024, 12, 768, 12, {4, 256}, chosen);
         }},
        {"mlp-odd",
         [&] {
             return classify(perceptron({619, 1001, 333, 77}, 13), {97, 619}, 13);
         }},
        {"cnn-odd",
         [&] {
             return classify(odd_cnn(13), {13, 3, 45, 51}, 13);
         }},
        {"gpt-odd",
         [&] {
             return gpt_task(1003, 101, 3, 210, 5, {7, 101}, chosen);
         }},
        {"mlp-single",
         [&] {
             return classify(frozen(perceptron({784, 512, 256}, 10)), {1, 784}, 10);
         }},
        {"resnet18-single",
         [&] {
             return classify(resnet18(1000), {1, 3, 224, 224}, 1000);
         }},
        {"gpt-single",
         [&] {
             return gpt_task(256, 128, 4, 128, 4, {1, 128}, chosen);
         }},
    };
    return tasks.contains(name) ? tasks.at(name)() : task{};
}

int usage() {
    std::fputs("usage: libtorch-steps WORKLOAD THREADS SECONDS stock|fused [--channels-first]\n", stderr);
    return BENCH_EXIT_USAGE;
}

} // namespace

int main(int argc, char **argv) {
    double threads = 0;
    double seconds = 0;
    const bool channels_first = argc == 6 && std::string(argv[5]) == "--channels-first";
    const std::string mode = argc == 5 + channels_first ? argv[4] : "";
    if ((mode != "stock" && mode != "fused") ||
        !bench_parse("THREADS", argv[2], 1, BENCH_MAX_THREADS, true, &threads) ||
        !bench_parse("SECONDS", argv[3], 0, 3600, false, &seconds)) {
        return usage();
    }
    torch::set_num_threads(static_cast<int>(threads));
    auto layout = channels_first ? torch::MemoryFormat::Contiguous : torch::MemoryFormat::ChannelsLast;
    task chosen = task_named(argv[1], {mode == "fused" ? fused_update : stock_update, layout});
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
