// The part of a CUDA back end that torch takes only from C++: devices, allocators, and tensors that are
// labelled cuda:N over the host's memory. Kernels are in Python.
#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>
#include <torch/library.h>

#include <map>

using namespace c10;
using at::Tensor;

// Shared with Python, by CUDA's index.
extern "C" {
int device_count;
std::atomic<int64_t> allocated[80], most_allocated[80], reserved[80];
int (*reserve)(int device, int64_t bytes, char* refusal);
int current_device();
void set_device(int device);
}

static thread_local int current;
int current_device() { return current; }
void set_device(int device) { current = device; }

namespace {

struct Guard : impl::NoOpDeviceGuardImpl<kCUDA> {
  Device getDevice() const override { return Device(kCUDA, current); }
  void uncheckedSetDevice(Device device) const noexcept override { current = device.index(); }
  void setDevice(Device device) const override {
    TORCH_CHECK(device.index() < device_count, "CUDA error: invalid device ordinal");
    uncheckedSetDevice(device);
  }
  Device exchangeDevice(Device device) const override {
    Device before = getDevice();
    setDevice(device);
    return before;
  }
  DeviceIndex deviceCount() const noexcept override { return device_count; }
  // Each card has one stream, so autograd has nothing to order.
  Stream getStream(Device device) const noexcept override { return Stream(Stream::DEFAULT, device); }
  Stream getDefaultStream(Device device) const override { return getStream(device); }
  Stream exchangeStream(Stream stream) const noexcept override { return stream; }
  void record(void**, const Stream&, DeviceIndex, EventFlag) const override {}
  void block(void*, const Stream&) const override {}
};
C10_REGISTER_GUARD_IMPL(CUDA, Guard)

// A card's memory: the host's, counted against the card for as long as it lives.
struct Block {
  Storage host;
  int device;
  int64_t bytes;
};

void free_block(void* context) {
  auto* block = static_cast<Block*>(context);
  allocated[block->device] -= block->bytes;
  delete block;
}

int64_t claim(int device, size_t size) {
  int64_t bytes = (size + 511) / 512 * 512;
  char refusal[1024] = "";
  if (allocated[device] + bytes > reserved[device])
    TORCH_CHECK_WITH(OutOfMemoryError, reserve(device, bytes, refusal), refusal);
  most_allocated[device] = std::max<int64_t>(most_allocated[device], allocated[device] += bytes);
  return bytes;
}

DataPtr own(const Storage& host, int device, int64_t bytes) {
  return {host.mutable_data(), new Block{host, device, bytes}, free_block, Device(kCUDA, device)};
}

struct CardAllocator : Allocator {
  DataPtr allocate(size_t size) override {
    int64_t bytes = claim(current, size);
    return own(Storage(Storage::use_byte_size_t(), size, GetCPUAllocator(), true), current, bytes);
  }
  void copy_data(void* to, const void* from, size_t size) const override { default_copy_data(to, from, size); }
} card_allocator;
REGISTER_ALLOCATOR(kCUDA, &card_allocator)

// Never destroyed, as tensors may outlive this library's statics.
auto& pinned = *new std::map<const char*, std::pair<DataPtr, size_t>>;
std::mutex pinning;

struct PinnedAllocator : Allocator {
  static void unpin(void* data) {
    std::lock_guard lock(pinning);
    pinned.erase(static_cast<char*>(data));
  }
  DataPtr allocate(size_t size) override {
    DataPtr memory = GetCPUAllocator()->allocate(size);
    char* data = static_cast<char*>(memory.get());
    std::lock_guard lock(pinning);
    pinned[data] = {std::move(memory), size};
    return {data, data, unpin, Device(kCPU)};
  }
  void copy_data(void* to, const void* from, size_t size) const override { default_copy_data(to, from, size); }
} pinned_allocator;

Tensor like(const Tensor& model, Storage storage, DispatchKey key) {
  auto made = at::detail::make_tensor<TensorImpl>(std::move(storage), DispatchKeySet(key), model.dtype());
  made.unsafeGetTensorImpl()->set_sizes_and_strides(model.sizes(), model.strides(), model.storage_offset());
  made._set_conj(model.is_conj());
  made._set_neg(model.is_neg());
  return made;
}

// The same bytes, for torch's CPU kernels.
Tensor on_host(const Tensor& tensor) {
  auto* block = tensor.storage().data_ptr().cast_context<Block>(free_block);
  TORCH_CHECK(block, "The simulated card did not allocate this tensor.");
  return like(tensor, block->host, DispatchKey::CPU);
}

// A CPU kernel's result, as the card's.
Tensor on_card(const Tensor& host, int64_t device) {
  size_t size = host.storage().nbytes();
  DataPtr data = own(host.storage(), device, claim(device, size));
  return like(host, Storage(Storage::use_byte_size_t(), size, std::move(data), &card_allocator, true), DispatchKey::CUDA);
}

// A CPU kernel may have resized the output that it was given.
void follow(const Tensor& tensor, const Tensor& host) {
  size_t size = host.storage().nbytes();
  if (tensor.storage().data() != host.storage().data()) {
    tensor.storage().set_data_ptr_noswap(own(host.storage(), tensor.get_device(), claim(tensor.get_device(), size)));
    tensor.storage().set_nbytes(size);
  }
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(host.sizes(), host.strides(), host.storage_offset());
}

Tensor empty(IntArrayRef size, std::optional<ScalarType> type, std::optional<Layout>, std::optional<Device> device,
             std::optional<bool>, std::optional<MemoryFormat> format) {
  DeviceGuard guard(device.value_or(kCUDA));
  return at::detail::empty_generic(size, &card_allocator, DispatchKeySet(DispatchKey::CUDA), dtype_or_default(type), format);
}

Tensor empty_strided(IntArrayRef size, IntArrayRef stride, std::optional<ScalarType> type, std::optional<Layout>,
                     std::optional<Device> device, std::optional<bool>) {
  DeviceGuard guard(device.value_or(kCUDA));
  return at::detail::empty_strided_generic(size, stride, &card_allocator, DispatchKeySet(DispatchKey::CUDA), dtype_or_default(type));
}

void as_on_cpu(const OperatorHandle& op, Stack* stack) { op.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), stack); }

}  // namespace

TORCH_LIBRARY(rig, library) {
  library.def("on_host", on_host);
  library.def("on_card", on_card);
  library.def("follow", follow);
}

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  // These only describe memory, and launch nothing.
  for (auto name : {"as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex", "is_set_to",
                    "set_.source_Storage", "set_.source_Storage_storage_offset", "set_.source_Tensor"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<as_on_cpu>());
}

// DistributedDataParallel insists on one, for its own log.
namespace c10d {
struct NoTimer : Timer {
  explicit NoTimer(Device) {}
  std::optional<int64_t> measureDifference(Event, Event) override { return std::nullopt; }
};
C10_REGISTER_TYPED_CLASS(TimerRegistry, kCUDA, NoTimer)
}  // namespace c10d

namespace at {
struct CUDAHooks : CUDAHooksInterface {
  CUDAHooks(CUDAHooksArgs) {}
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return device_count; }
  bool hasCUDA() const override { return device_count; }
  bool hasPrimaryContext(DeviceIndex device) const override { return reserved[device]; }
  DeviceIndex deviceCount() const override { return device_count; }
  DeviceIndex getCurrentDevice() const override { return current; }
  int getNumGPUs() const override { return device_count; }
  Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator; }
  bool isPinnedPtr(const void* data) const override {
    std::lock_guard lock(pinning);
    auto after = pinned.upper_bound(static_cast<const char*>(data));
    return after != pinned.begin() && data < std::prev(after)->first + std::prev(after)->second.second;
  }
};
REGISTER_CUDA_HOOKS(CUDAHooks);
}  // namespace at
