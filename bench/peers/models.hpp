/* The models of examples/models and bench/models.c in libtorch. */
#pragma once

#include <torch/torch.h>

namespace models {

namespace nn = torch::nn;

inline nn::Sequential perceptron(const std::vector<int64_t> &widths, int64_t classes) {
    nn::Sequential model;
    for (size_t i = 1; i < widths.size(); i++) {
        model->push_back(nn::Linear(widths[i - 1], widths[i]));
        model->push_back(nn::BatchNorm1d(widths[i]));
        model->push_back(nn::ReLU());
    }
    model->push_back(nn::Linear(widths.back(), classes));
    return model;
}

/* A convolution and its BatchNorm. */
inline nn::Sequential convolution(int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride, int64_t groups = 1) {
    auto options = nn::Conv2dOptions(inputs, outputs, kernel).stride(stride).padding(kernel / 2).groups(groups);
    return nn::Sequential(nn::Conv2d(options.bias(false)), nn::BatchNorm2d(outputs));
}

inline nn::Sequential with_head(nn::Sequential model, int64_t width, int64_t classes) {
    model->extend(*nn::Sequential(nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(width, classes)));
    return model;
}

struct convolution_shape {
    int64_t outputs, kernel, stride, groups;
};

inline nn::Sequential convolution_stack(const std::vector<convolution_shape> &shapes, int64_t classes) {
    nn::Sequential model;
    int64_t channels = 3;
    for (const auto &shape : shapes) {
        model->extend(*convolution(channels, shape.outputs, shape.kernel, shape.stride, shape.groups));
        model->push_back(nn::ReLU(true));
        channels = shape.outputs;
    }
    return with_head(model, channels, classes);
}

inline nn::Sequential odd_cnn(int64_t classes) {
    return convolution_stack({{19, 5, 1, 1}, {37, 3, 2, 1}, {53, 3, 1, 1}, {75, 1, 1, 1}, {101, 3, 2, 1}}, classes);
}

inline nn::Sequential mobilenet(int64_t classes) {
    std::vector<convolution_shape> shapes = {{32, 3, 2, 1}};
    for (int64_t width : {64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024}) {
        int64_t inputs = shapes.back().outputs;
        shapes.push_back({inputs, 3, shapes.size() > 1 && width > inputs ? 2 : 1, inputs});
        shapes.push_back({width, 1, 1, 1});
    }
    return convolution_stack(shapes, classes);
}

struct residual_block : nn::Module {
    nn::Sequential first, second, shortcut{nullptr};

    residual_block(int64_t inputs, int64_t width)
        : first(register_module("first", convolution(inputs, width, 3, width / inputs))),
          second(register_module("second", convolution(width, width, 3, 1))) {
        if (inputs != width) {
            shortcut = register_module("shortcut", convolution(inputs, width, 1, 2));
        }
    }

    torch::Tensor forward(torch::Tensor x) {
        return second->forward(first->forward(x).relu_()).add_(shortcut ? shortcut->forward(x) : x).relu_();
    }
};

inline nn::Sequential resnet(int64_t classes) {
    nn::Sequential model = convolution(1, 16, 3, 1);
    model->extend(
        *nn::Sequential(nn::ReLU(true), residual_block(16, 16), residual_block(16, 32), residual_block(32, 64)));
    return with_head(model, 64, classes);
}

inline nn::Sequential resnet18(int64_t classes) {
    nn::Sequential model = convolution(3, 64, 7, 2);
    model->extend(*nn::Sequential(nn::ReLU(true), nn::MaxPool2d(nn::MaxPool2dOptions(3).stride(2).padding(1))));
    int64_t inputs = 64;
    for (int64_t width : {64, 64, 128, 128, 256, 256, 512, 512}) {
        model->push_back(residual_block(inputs, width));
        inputs = width;
    }
    return with_head(model, inputs, classes);
}

inline nn::LayerNorm layer_norm(int64_t width) {
    return nn::LayerNorm(nn::LayerNormOptions({width}));
}

struct transformer_block : nn::Module {
    int64_t heads;
    nn::Sequential split, join, mlp;

    transformer_block(int64_t width, int64_t head_count)
        : heads(head_count),
          split(register_module("split", nn::Sequential(layer_norm(width), nn::Linear(width, 3 * width)))),
          join(register_module("join", nn::Sequential(nn::Linear(width, width)))),
          mlp(register_module("mlp", nn::Sequential(layer_norm(width), nn::Linear(width, 4 * width),
                                                    nn::GELU(nn::GELUOptions().approximate("tanh")),
                                                    nn::Linear(4 * width, width)))) {
    }

    torch::Tensor forward(torch::Tensor x) {
        auto parts = split->forward(x).unflatten(-1, {3, heads, -1}).unbind(2);
        torch::Tensor mixed = at::scaled_dot_product_attention(parts[0].transpose(1, 2), parts[1].transpose(1, 2),
                                                               parts[2].transpose(1, 2), {}, 0, true);
        x = x + join->forward(mixed.transpose(1, 2).flatten(2));
        return x + mlp->forward(x);
    }
};

struct gpt : nn::Module {
    torch::Tensor tokens, positions;
    nn::Sequential body;

    gpt(int64_t vocabulary, int64_t context, int layers, int64_t width, int64_t heads)
        : tokens(register_parameter("tokens", 0.02 * torch::randn({vocabulary, width}))),
          positions(register_parameter("positions", 0.02 * torch::randn({context, width}))) {
        for (int i = 0; i < layers; i++) {
            body->push_back(transformer_block(width, heads));
        }
        body->push_back(layer_norm(width));
        register_module("body", body);
    }

    torch::Tensor forward(torch::Tensor ids) {
        return torch::linear(body->forward(torch::embedding(tokens, ids) + positions.slice(0, 0, ids.size(1))), tokens);
    }
};

} // namespace models
