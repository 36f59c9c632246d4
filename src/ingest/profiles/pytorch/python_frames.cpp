#include "ingest/profiles/pytorch/python_frames.hpp"

#include <algorithm>
#include <set>

#include "core/base/text.hpp"

namespace tensorpath::pytorch {
namespace {

using Packages = std::set<std::string_view>;

Packages packages_in(std::string_view names) {
  const std::vector<std::string_view> words = split_words(names);
  return {words.begin(), words.end()};
}

// PyTorch takes the folders of sys.path off a frame, so only its first name tells whose it is.
// Names that users often give to files of their own, such as utils or models, are in neither list.
const Packages& framework_packages() {
  static const Packages names = packages_in(
      "torch triton functorch tensorpath threading.py contextlib.py runpy.py functools.py "
      "multiprocessing importlib typing.py typing_extensions.py dataclasses.py enum.py weakref.py "
      "_weakrefset.py inspect.py warnings.py logging collections abc.py copy.py copyreg.py "
      "queue.py selectors.py concurrent asyncio re os.py posixpath.py pathlib pathlib.py "
      "linecache.py traceback.py tokenize.py types.py random.py pickle.py json uuid.py socket.py "
      "hmac.py subprocess.py unittest tqdm IPython ipykernel ipykernel_launcher.py tornado "
      "traitlets _pytest pluggy");
  return names;
}

const Packages& library_packages() {
  static const Packages names = packages_in(
      "transformers peft trl accelerate diffusers timm torchvision torchaudio torchmetrics "
      "torchao torchrec torch_geometric monai lightning pytorch_lightning lightning_fabric "
      "lightning_utilities deepspeed megatron apex transformer_engine flash_attn xformers "
      "bitsandbytes einops vllm sglang flashinfer aiter liger_kernel sentence_transformers "
      "ultralytics kornia mmengine mmcv numpy PIL scipy pandas hydra ray wandb datasets");
  return names;
}

}  // namespace

ModuleNode module_named(std::string_view span) {
  if (span.starts_with(module_prefix)) {
    span.remove_prefix(module_prefix.size());
    return {std::string(span), std::string(span.substr(0, span.rfind('_')))};
  }
  span.remove_prefix(module_path_prefix.size());
  const std::size_t open = std::min(span.rfind('('), span.size());
  const std::string_view path = trim(span.substr(0, open));
  std::string_view type = span.substr(std::min(open + 1, span.size()));
  if (type.ends_with(')')) type.remove_suffix(1);
  return {std::string(path.empty() ? type : path), std::string(type)};
}

FrameOwner owner_of_frame(std::string_view frame) {
  if (frame.starts_with('<') || !contains(frame, ".py(")) return FrameOwner::framework;
  constexpr std::string_view packages = "-packages";
  const std::size_t at = frame.rfind(packages);
  const bool installed = at != std::string_view::npos;
  if (installed) {
    frame.remove_prefix(at + packages.size());
    frame.remove_prefix(std::min(frame.find_first_not_of("/\\"), frame.size()));
  } else if (contains(frame, "/lib/python3")) {
    return FrameOwner::framework;
  }
  const std::string_view first = frame.substr(0, frame.find_first_of("/\\("));
  // Inductor and FX run files that they wrote themselves.
  if (framework_packages().contains(first) || contains(frame, "torchinductor_"))
    return FrameOwner::framework;
  return installed || library_packages().contains(first) ? FrameOwner::library : FrameOwner::user;
}

std::string user_frame(std::string_view call_stack) {
  std::string_view of_library;
  for (const std::string_view frame : split(call_stack, ';')) {
    const FrameOwner owner = owner_of_frame(trim(frame));
    if (owner == FrameOwner::user) return std::string(trim(frame));
    if (owner == FrameOwner::library && of_library.empty()) of_library = trim(frame);
  }
  return std::string(of_library);
}

}  // namespace tensorpath::pytorch
