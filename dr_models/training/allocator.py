"""A setting of the memory allocator. It lasts for the whole process, so only the command applies it."""

import ctypes
import platform

from pytorch_lightning import Callback, LightningModule, Trainer

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


class ReuseFreedMemory(Callback):
    """Has glibc keep what a step frees. Getting it back from the system takes a tenth of the next step."""

    def on_train_start(self, trainer: Trainer, model: LightningModule) -> None:
        if platform.libc_ver()[0] == "glibc":
            set_option = ctypes.CDLL(None).mallopt
            set_option(_M_MMAP_THRESHOLD, 2**27)
            set_option(_M_TRIM_THRESHOLD, 2**30)
