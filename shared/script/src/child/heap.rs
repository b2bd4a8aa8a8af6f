//! The process's allocator. In a child it counts, and ends the process at the heap's limit.

// An allocator cannot be written without `unsafe`; this one only counts and hands on to mimalloc.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

use mimalloc::MiMalloc;
use oncue_model::limits::SCRIPT_HEAP_BYTES;

use crate::protocol::{OUT_OF_MEMORY_EXIT, SMALL_HEAP_BYTES};

#[global_allocator]
static HEAP: Counting = Counting;

/// In bytes.
#[derive(Clone, Copy)]
struct Usage {
    used: usize,
    peak: usize,
}

thread_local! {
    /// `None` on every thread but the one that runs scripts.
    static USAGE: Cell<Option<Usage>> = const { Cell::new(None) };
}

/// Starts to count and limit what this thread allocates.
pub fn cap() {
    USAGE.set(Some(Usage { used: 0, peak: 0 }));
}

/// A child that has grown is replaced, to give the memory back.
pub fn has_grown() -> bool {
    USAGE.get().is_some_and(|usage| usage.peak > SMALL_HEAP_BYTES)
}

#[inline]
fn count(freed: usize, taken: usize) {
    let Some(Usage { used, peak }) = USAGE.get() else { return };
    let used = used.saturating_sub(freed).saturating_add(taken);
    if used > SCRIPT_HEAP_BYTES {
        USAGE.set(None);
        // `exit` would run the collector's destructor in the middle of whatever is allocating.
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(OUT_OF_MEMORY_EXIT) };
    }
    if used > SMALL_HEAP_BYTES && peak <= SMALL_HEAP_BYTES {
        let mut byte = 0u8;
        // Standard error is a socket, on which the parent answers once it has room for another large heap.
        // SAFETY: each call touches only the one byte that it is given.
        unsafe {
            libc::write(libc::STDERR_FILENO, (&raw const byte).cast(), 1);
            libc::read(libc::STDERR_FILENO, (&raw mut byte).cast(), 1);
        }
    }
    USAGE.set(Some(Usage { used, peak: peak.max(used) }));
}

struct Counting;

// SAFETY: every call goes to mimalloc with the caller's own arguments, and counting never allocates.
unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(layout.size(), 0);
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(layout.size(), size);
        unsafe { MiMalloc.realloc(pointer, layout, size) }
    }
}
