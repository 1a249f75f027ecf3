// Puts tenpool's recording allocator behind PyTorch's CPU allocator. _shim.py builds and loads it.
//
// Once installed it stays: memory from one allocator may be freed through whichever is current.

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <vector>
#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace {

// The functions of tenpool.h that are called from here.
struct Api {
    int32_t (*allocate)(void *arena, size_t bytes, void **address);
    int32_t (*deallocate)(void *arena, void *address);
    int32_t (*get)(void *arena, int32_t key, uint64_t *value);
    void (*free)(void *arena);
};
constexpr int32_t kOk = 0;
constexpr int32_t kLive = 109;

// Larger allocations are mapped, since malloc would keep much of a recorded step for itself.
constexpr size_t kMappedBytes = 128 << 10;

struct Arena {
    void *allocator;
    bool is_closed;
};

struct Hook final : c10::Allocator {
    Api api;
    c10::Allocator *ordinary;
    // Held across every call into tenpool, so that a fork finds none half done.
    std::mutex mutex;
    std::vector<Arena> arenas;
    std::atomic<void *> stepping{nullptr};

    c10::DataPtr allocate(size_t bytes) override {
        void *address = nullptr;
        if (bytes > 0 && stepping.load()) {
            std::lock_guard<std::mutex> lock(mutex);
            if (void *arena = stepping.load()) api.allocate(arena, bytes, &address);
        }
        // Out of memory too, so that the error is PyTorch's own.
        if (!address) return ordinary->allocate(bytes);
        c10::profiledCPUMemoryReporter().New(address, bytes);
        return {address, address, raw_deleter(), c10::Device(c10::DeviceType::CPU)};
    }

    bool deallocate(void *address) {
        std::lock_guard<std::mutex> lock(mutex);
        for (const Arena &arena : arenas) {
            if (api.deallocate(arena.allocator, address) == kOk) {
                c10::profiledCPUMemoryReporter().Delete(address);
                free_closed_arenas();
                return true;
            }
        }
        return false;
    }

    void free_closed_arenas() {
        auto is_freed = [this](const Arena &arena) {
            uint64_t live = 1;
            if (arena.is_closed) api.get(arena.allocator, kLive, &live);
            if (live == 0) api.free(arena.allocator);
            return live == 0;
        };
        arenas.erase(std::remove_if(arenas.begin(), arenas.end(), is_freed), arenas.end());
    }

    c10::DeleterFnPtr raw_deleter() const override;

    void copy_data(void *to, const void *from, size_t bytes) const override {
        default_copy_data(to, from, bytes);
    }
};

// Never destroyed, because tensors are freed until the process ends.
Hook &hook = *new Hook;

c10::DeleterFnPtr Hook::raw_deleter() const {
    return [](void *address) {
        if (!hook.deallocate(address)) hook.ordinary->raw_deallocate(address);
    };
}

}  // namespace

extern "C" {

void *source_allocate(void *, size_t bytes) {
    void *address = nullptr;
    if (bytes < kMappedBytes) {
        return posix_memalign(&address, c10::gAlignment, bytes) == 0 ? address : nullptr;
    }
    address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
    madvise(address, bytes, MADV_HUGEPAGE);
#endif
    return address;
}

void source_free(void *, void *address, size_t bytes) {
    if (bytes < kMappedBytes) std::free(address);
    else munmap(address, bytes);
}

void source_discard(void *, void *address, size_t bytes) {
    const uintptr_t page = sysconf(_SC_PAGESIZE), start = reinterpret_cast<uintptr_t>(address);
    const uintptr_t first = (start + page - 1) / page * page, end = (start + bytes) / page * page;
    if (first < end) madvise(reinterpret_cast<void *>(first), end - first, MADV_DONTNEED);
}

size_t alignment() { return c10::gAlignment; }

// Fails if another allocator has a higher priority, or cannot free by address alone.
bool install(const Api *api) {
    hook.api = *api;
    hook.ordinary = c10::GetCPUAllocator();
    if (!hook.ordinary->raw_deleter()) return false;
    c10::SetCPUAllocator(&hook);
    if (c10::GetCPUAllocator() != &hook) return false;
    // A child, such as a data loader's worker, is not part of the step in which it was started.
    auto in_child = [] {
        hook.stepping = nullptr;
        hook.mutex.unlock();
    };
    return pthread_atfork([] { hook.mutex.lock(); }, [] { hook.mutex.unlock(); }, in_child) == 0;
}

void open_arena(void *allocator) {
    std::lock_guard<std::mutex> lock(hook.mutex);
    hook.arenas.insert(hook.arenas.begin(), {allocator, false});
}

// The allocator is freed with its last tensor.
void close_arena(void *allocator) {
    std::lock_guard<std::mutex> lock(hook.mutex);
    for (Arena &arena : hook.arenas) arena.is_closed |= arena.allocator == allocator;
    hook.free_closed_arenas();
}

// Sends requests to `next`, unless they go elsewhere than to `current`. Null is no arena.
bool switch_arena(void *current, void *next) {
    std::lock_guard<std::mutex> lock(hook.mutex);
    return hook.stepping.compare_exchange_strong(current, next);
}

void trim_heap() {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}
}
