"""Converts one model to int8 ONNX and checks it against the reference. Runs in a process of its own."""

import copy
import hashlib
import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch

from wellread.errors import ModelError
from wellread.retrieval.encoders.backends import Floats, OnnxBackend
from wellread.retrieval.encoders.cache import (
    FAILURE_FILE,
    INFERENCE_LABELS,
    NETWORK_FILE,
    TOKENIZER_FILE,
    ModelManifest,
    Role,
)
from wellread.retrieval.encoders.reference import PROBES, Reference, disagreement
from wellread.retrieval.encoders.tokens import Tokens

PLAIN_ENCODERS = ("bert", "roberta", "xlm-roberta")  # each token attends to every other, with no bias
LONGEST_WINDOW = 512  # attention's cost grows with the square, and longer chunks make vague citations


def main() -> None:
    name, role, folder = sys.argv[1:]
    try:
        convert(name, cast(Role, role), Path(folder))
    except ModelError as error:
        Path(folder, FAILURE_FILE).write_text(str(error), "utf-8")
        raise


def convert(name: str, role: Role, folder: Path) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    reference = Reference(name, role, "cpu", attn_implementation="eager")
    model = reference.model.float()  # onnxruntime has no kernels for bfloat16, in which some models are saved
    expected = reference.run(PROBES[role])
    if role == "reranker" and not _is_cross_encoder(model, outputs=expected.shape[1]):
        raise ModelError(f"{name} is not a cross-encoder with one score. Name another reranker.")
    labels = [label for _, label in sorted(model.config.id2label.items())] if role == "entailer" else INFERENCE_LABELS
    if sorted(labels) != sorted(INFERENCE_LABELS):
        raise ModelError(f"{name} does not have the labels {', '.join(INFERENCE_LABELS)}. Name another model.")
    prompts = model.prompts if role == "embedder" else {}
    manifest = ModelManifest(
        name=name,
        role=role,
        window=min(model.max_seq_length, LONGEST_WINDOW),
        query_prefix=prompts.get("query") or "",
        passage_prefix=prompts.get("document") or prompts.get("passage") or "",
        tokenizer_digest=_save_tokenizer(model, folder),
        probe_output=expected[0].tolist(),
        rejection=None,
        labels=labels,
    )

    quick = copy.deepcopy(model)
    forms = [quick, model] if optimize_model(quick, is_classifier=role != "embedder") else [model]
    for form, is_partial in [*((form, False) for form in forms), (model, True)]:
        if not (rejection := _attempt(form, manifest, folder, expected, is_partial)):
            break
    replace(manifest, rejection=rejection).write(folder)
    for file in folder.iterdir():
        with file.open("r+b") as written:
            os.fsync(written.fileno())


def _attempt(model: Any, manifest: ModelManifest, folder: Path, expected: Floats, is_partial: bool) -> str | None:
    """Gives the reason why this form cannot be used, if there is one."""
    try:
        _export(model, manifest, folder, is_partial)
        return disagreement(manifest.role, OnnxBackend(folder, manifest).run(PROBES[manifest.role]), expected)
    except OSError:
        raise  # a full disk says nothing about the model, so it must not be remembered
    except Exception as error:  # noqa: BLE001  exporters fail in many ways, and the reference still serves
        return f"it cannot be converted to ONNX ({str(error)[:200]})"


def _is_cross_encoder(model: Any, outputs: int) -> bool:
    """An embedder also loads as a cross-encoder, with a random head."""
    saved_as = model.config.architectures or ["ForSequenceClassification"]
    return outputs == 1 and any(kind.endswith(("ForSequenceClassification", "ForCausalLM")) for kind in saved_as)


def _save_tokenizer(model: Any, folder: Path) -> str:
    description = json.loads(model.tokenizer.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
    content = json.dumps(description, ensure_ascii=False).encode()
    (folder / TOKENIZER_FILE).write_bytes(content)
    return hashlib.sha256(content).hexdigest()


def _export(model: Any, manifest: ModelManifest, folder: Path, is_partial: bool) -> None:
    """A partial export leaves each layer's last product in float32. In some models its input has large outliers."""
    import onnx
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic

    names = ["input_ids"] + (["token_type_ids"] if "token_type_ids" in model.tokenizer.model_input_names else [])
    output = "sentence_embedding" if manifest.role == "embedder" else "scores"

    class Unpadded(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *inputs: Any) -> Any:
            features = dict(zip(names, inputs, strict=True), attention_mask=torch.ones_like(inputs[0]))
            return self.model(features)[output]

    sample = Tokens(folder, manifest).encode(PROBES[manifest.role][0])
    full_precision = folder / "float32.onnx"
    for earlier in folder.glob(f"{NETWORK_FILE}*"):  # weights would be appended to them
        earlier.unlink()
    try:
        torch.onnx.export(
            Unpadded().eval(),
            tuple(torch.from_numpy(sample[name]) for name in names),
            str(full_precision),
            input_names=names,
            output_names=["output"],
            dynamic_axes={name: {1: "tokens"} for name in names},
            opset_version=17,
            dynamo=False,
        )
        nodes = onnx.load(full_precision).graph.node if is_partial else []
        spared = [node.name for node in nodes if re.search(r"layer\.\d+/output/dense/MatMul", node.name)]
        quantize_dynamic(
            full_precision,
            folder / NETWORK_FILE,
            op_types_to_quantize=["MatMul"],
            nodes_to_exclude=spared,
            weight_type=QuantType.QInt8,
            per_channel=True,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},  # types are not inferred past a fused kernel
            reduce_range=True,  # 7-bit weights cannot overflow on a processor without VNNI
            use_external_data_format=True,  # mapped, so the rows of unused words never enter memory
        )
    finally:
        full_precision.unlink(missing_ok=True)


def optimize_model(model: Any, *, is_classifier: bool) -> bool:
    """Gives whether there were any. A classifier reads only the first token, so its last layer computes no other."""
    encoders = [each for each in model.modules() if hasattr(each, "encoder") and hasattr(each.encoder, "layer")]
    if len(encoders) != 1 or encoders[0].config.model_type not in PLAIN_ENCODERS or encoders[0].config.is_decoder:
        return False
    layers = encoders[0].encoder.layer
    for layer in layers:
        layer.attention.self = _SelfAttention(
            layer.attention.self, first_token_only=is_classifier and layer is layers[-1]
        )
    if is_classifier:
        layers[-1].attention.output.register_forward_pre_hook(lambda _, given: tuple(each[:, :1] for each in given))
    return True


class _Attention(torch.autograd.Function):  # type: ignore[misc]
    """onnxruntime's own kernel, which never holds the whole matrix of scores."""

    @staticmethod
    def forward(context: Any, query: Any, key: Any, value: Any, heads: int, scale: float) -> Any:
        split = (each.unflatten(2, (heads, -1)).transpose(1, 2) for each in (query, key, value))
        return torch.nn.functional.scaled_dot_product_attention(*split, scale=scale).transpose(1, 2).flatten(2)

    @staticmethod
    def symbolic(graph: Any, query: Any, key: Any, value: Any, heads: int, scale: float) -> Any:
        fused = graph.op("com.microsoft::MultiHeadAttention", query, key, value, num_heads_i=heads, scale_f=scale)
        return fused.setType(query.type())


class _SelfAttention(torch.nn.Module):  # type: ignore[misc]
    """With no mask, since a sequence is never padded."""

    def __init__(self, plain: Any, *, first_token_only: bool) -> None:
        super().__init__()
        self.plain, self._first_token_only = plain, first_token_only

    def forward(self, hidden: Any, *unused: Any, **options: Any) -> Any:
        plain, asking = self.plain, hidden[:, :1] if self._first_token_only else hidden
        heads, scale = plain.num_attention_heads, plain.attention_head_size**-0.5
        return _Attention.apply(plain.query(asking), plain.key(hidden), plain.value(hidden), heads, scale), None
