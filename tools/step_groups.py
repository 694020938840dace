"""The built-in steps by what a user wants to do. The everyday ones come first."""

from typing import NamedTuple


class Group(NamedTuple):
    title: str
    when: str  # to reach for these steps
    steps: list[str]


def _group(title: str, when: str, steps: str) -> Group:
    return Group(title, when, steps.split())


GROUPS = (
    _group(
        "Keep or cut outputs",
        "You read only some of what the model computes, or want a tensor from inside it.",
        "keep_outputs drop_outputs drop_unused_inputs cut expose_tensors read_tensorflow",
    ),
    _group(
        "Fix sizes and make it smaller",
        "You know the sizes and settings that you will pass, and want fewer nodes or bytes.",
        """fix_shapes pin_inputs fold_constants simplify share_embeddings set_precision quantise
        balance_weights transpose_weights""",
    ),
    _group(
        "Change inputs and outputs",
        "Your code wants other names, types, layouts or shapes, or supplies the noise itself.",
        "rename reorder change_dtype change_layout reshape_ports noise_inputs",
    ),
    _group(
        "Sequence models",
        "The model has an LSTM, GRU, RNN or loop, or state that goes from one call to the next. "
        "See [Recurrent models](recurrent.md).",
        "step_recurrent unroll_recurrent wire_state carry_cache",
    ),
    _group(
        "Detectors",
        "The model takes an image, or ends in NMS or other nodes whose sizes depend on data. "
        "See [Detectors](detectors.md).",
        "split_tail prepare_image split_output",
    ),
    _group(
        "Text models and classifiers",
        "You want one embedding of a text, or only the best few classes. "
        "See [Text and speech models](text-and-speech.md).",
        "pool_tokens top_classes unzip_labels",
    ),
    _group(
        "ML-Agents policies",
        "You are trimming a policy, or moving it into ML-Agents, out of it or to a newer package. "
        "See [ML-Agents](ml-agents.md).",
        """lean_policy standalone_policy keep_value_head wrap_policy upgrade_policy free_batch
        feed_floats pack_memory rebuild_lstm set_buffer_feed write_policy_constants""",
    ),
    _group(
        "Lower ops and opsets",
        "Your runtime lacks an op, one form of an op, or the model's opset. "
        "`surgery fix` picks these for a target that it knows.",
        """set_opset decompose dequantise float_activations
        matmul_to_gemm lift_to_2d split_groups dilate_kernels
        explicit_pads plain_pooling flatten_softmax resize_to_gathers slice_to_gather
        scatter_to_slices cast_to_comparison lower_rank unfuse_quantised""",
    ),
    _group(
        "Change how the file is stored",
        "The graph is fine, and an importer trips over the way that it was saved.",
        "embed_weights copy_constants resave set_producer",
    ),
    _group(
        "Repairs for Barracuda",
        "`surgery fix` plans these for Barracuda. Look one up when a saved recipe names it.",
        """lay_out_for_barracuda align_constants plain_gemm split_gemm gemm_to_conv
        plain_operands axes_from_front separate_buffers
        keep_layers_apart pad_beforehand crop_afterwards square_windows regions_to_points
        multinomial_to_lookup""",
    ),
    _group(
        "Repairs for Sentis",
        "`surgery fix` plans these for Sentis. Look one up when a saved recipe names it.",
        """respell block_fusion hide_values fill_empty_axes compute_in_float wrap_casts
        widen_constants spread_scalars narrow_large_doubles copy_echoed_inputs sample_linearly""",
    ),
    _group(
        "Repairs for TFLite",
        "`surgery fix` plans these for LiteRT and TFLite Micro. "
        "Look one up when a saved recipe names it.",
        "merge_axes compute_as narrow_cut nest_concats plain_gathers pad_by_gathering",
    ),
)
