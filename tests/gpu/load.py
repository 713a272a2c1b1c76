"""The child process that puts every card that CUDA shows to work, through the driver's own library.

It answers each order, a line of JSON, with the state of its cards. It changes no setting, and ends with its input.
"""

import ctypes
import json
import os
import sys
import threading
import uuid
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p

SIZE = 2**30  # each half is far more than a card's caches hold
_HALF, _PIECE = SIZE // 2, 2**26
_THREADS, _BYTES_A_THREAD, _BATCH = 256, 16, 50
_PATTERN = 0x5EED1234
_BLOCKING_SYNC = 4  # waits without spinning on a CPU
_BUS_WIDTH = 37

# Like generation, a copy is bound by the memory. The driver compiles this for any card since Maxwell.
KERNEL = b"""
.version 6.0
.target sm_50
.address_size 64
.visible .entry copy(.param .u64 source, .param .u64 target)
{
    .reg .u32 %r<8>;
    .reg .u64 %a<3>;
    ld.param.u64 %a0, [source];
    ld.param.u64 %a1, [target];
    cvta.to.global.u64 %a0, %a0;
    cvta.to.global.u64 %a1, %a1;
    mov.u32 %r0, %ctaid.x;
    mov.u32 %r1, %ntid.x;
    mov.u32 %r2, %tid.x;
    mad.lo.u32 %r3, %r0, %r1, %r2;
    mul.wide.u32 %a2, %r3, 16;
    add.u64 %a0, %a0, %a2;
    add.u64 %a1, %a1, %a2;
    ld.global.v4.u32 {%r4, %r5, %r6, %r7}, [%a0];
    st.global.v4.u32 [%a1], {%r4, %r5, %r6, %r7};
    ret;
}
"""


class CudaError(Exception):
    pass


class Cuda:
    def __init__(self):
        self._library = ctypes.CDLL("libcuda.so.1")
        self.call("cuInit", 0)

    def call(self, name, *arguments):
        if code := getattr(self._library, name)(*arguments):
            self._library.cuGetErrorName(code, byref(text := c_char_p()))
            raise CudaError(f"{name} gave {text.value.decode() if text.value else code}")

    def get(self, kind, name, *arguments):
        """For the calls whose first argument takes the result."""
        self.call(name, byref(result := kind()), *arguments)
        return result


class Card:
    def __init__(self, cuda, number):
        self._cuda, self._thread, self._must_stop = cuda, None, False
        device = cuda.get(c_int, "cuDeviceGet", number)
        cuda.call("cuDeviceGetPCIBusId", address := ctypes.create_string_buffer(32), len(address), device)
        self._context = cuda.get(c_void_p, "cuCtxCreate_v2", _BLOCKING_SYNC, device)
        self._events = [cuda.get(c_void_p, "cuEventCreate", 0) for _ in range(2)]
        self._kernel = self._compile()
        self.state = {
            "uuid": f"GPU-{uuid.UUID(bytes=bytes(cuda.get(ctypes.c_ubyte * 16, 'cuDeviceGetUuid', device)))}",
            "address": address.value.decode(),
            "bus": cuda.get(c_int, "cuDeviceGetAttribute", _BUS_WIDTH, device).value,
            "has_kernel": self._kernel is not None,
            "rate": 0.0,  # bytes read and written in a second, at best
            "error": None,
        }

    def work(self):
        self._cuda.call("cuCtxSetCurrent", self._context)
        self._source = self._cuda.get(c_uint64, "cuMemAlloc_v2", c_size_t(SIZE))
        self._target = c_uint64(self._source.value + _HALF)
        self._cuda.call("cuMemsetD32_v2", self._source, _PATTERN, c_size_t(_HALF // 4))
        self._copy_batch()
        last = self._cuda.get(c_uint, "cuMemcpyDtoH_v2", c_uint64(self._target.value + _HALF - 4), c_size_t(4))
        if last.value != _PATTERN:
            raise CudaError("the copy on the card left its target unwritten")
        self._repeat(self._copy_batch)

    def upload(self):
        """PCIe traffic is read over 20 ms, so only a steady stream can be compared."""
        self.stop()
        self._cuda.call("cuCtxSetCurrent", self._context)
        pinned = self._cuda.get(c_void_p, "cuMemAllocHost_v2", c_size_t(_PIECE))
        self._repeat(lambda: self._cuda.call("cuMemcpyHtoD_v2", self._target, pinned, c_size_t(_PIECE)))

    def stop(self):
        self._must_stop = True
        self._thread.join()

    def _compile(self):
        """A container may lack the driver's compiler. The driver's own copy then makes the load."""
        try:
            module = self._cuda.get(c_void_p, "cuModuleLoadData", KERNEL)
            return self._cuda.get(c_void_p, "cuModuleGetFunction", module, b"copy")
        except CudaError:
            return None

    def _copy(self):
        if self._kernel is None:
            self._cuda.call("cuMemcpyDtoD_v2", self._target, self._source, c_size_t(_HALF))
            return
        arguments = (c_void_p * 2)(ctypes.addressof(self._source), ctypes.addressof(self._target))
        blocks = _HALF // _BYTES_A_THREAD // _THREADS
        self._cuda.call("cuLaunchKernel", self._kernel, blocks, 1, 1, _THREADS, 1, 1, 0, None, arguments, None)

    def _copy_batch(self):
        start, end = self._events
        self._cuda.call("cuEventRecord", start, None)
        for _ in range(_BATCH):
            self._copy()
        self._cuda.call("cuEventRecord", end, None)
        self._cuda.call("cuCtxSynchronize")
        seconds = self._cuda.get(c_float, "cuEventElapsedTime", start, end).value / 1000
        self.state["rate"] = max(self.state["rate"], _BATCH * SIZE / seconds)

    def _repeat(self, step):
        def run():
            try:
                self._cuda.call("cuCtxSetCurrent", self._context)
                while not self._must_stop:
                    step()
            except CudaError as error:
                self.state["error"] = str(error)

        self._must_stop, self._thread = False, threading.Thread(target=run, daemon=True)
        self._thread.start()


def _open():
    cuda = Cuda()
    return [Card(cuda, number) for number in range(cuda.get(c_int, "cuDeviceGetCount").value)]


def main():
    cards = []
    for order in map(json.loads, sys.stdin):
        try:
            if order == "open":
                cards = _open()
            else:
                for card in cards:
                    getattr(card, order)()
            answer = {"pid": os.getpid(), "cards": [card.state for card in cards]}
        except (CudaError, OSError, AttributeError) as error:  # the last two: no library, or no such call in it
            answer = {"error": str(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
