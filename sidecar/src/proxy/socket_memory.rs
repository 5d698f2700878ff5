//! The kernel's memory for a socket: how much it is, and holding it down for a while.
#![cfg_attr(target_os = "linux", expect(unsafe_code, reason = "no library has a safe call for these options"))]

use std::os::fd::AsFd;

use rustix::net::sockopt;

/// What a socket may receive while memory is short.
const SMALL_RECEIVE_BUFFER: usize = 16 << 10;
const USUAL_RECEIVE_BUFFER: usize = 128 << 10;

/// The kernel doubles what it is asked for. If this fails the connection is gone.
fn set_receive_buffer(socket: impl AsFd, size: usize) {
    let _ = sockopt::set_socket_recv_buffer_size(socket, size / 2);
}

/// The kernel drops what does not fit, and the sender sends it again.
pub fn shrink_receive_buffer(socket: impl AsFd) {
    set_receive_buffer(socket, SMALL_RECEIVE_BUFFER);
}

/// Lets the kernel size the buffer again. Before Linux 5.15 it will not, so there the buffer is made as large as allowed.
pub fn free_receive_buffer(socket: impl AsFd) {
    set_receive_buffer(&socket, USUAL_RECEIVE_BUFFER);
    if !unlock_buffers(&socket) {
        set_receive_buffer(&socket, 1 << 30);
    }
    // Newer kernels lower the window's ceiling with the buffer, and raise it only when they grow the buffer themselves,
    // which they never do while the window is that small.
    if let Ok(size) = sockopt::socket_recv_buffer_size(&socket) {
        allow_window(socket, size);
    }
}

/// By how much the kernel has grown a receive buffer. A sender can fill that at any moment.
pub fn receive_buffer_growth(socket: impl AsFd) -> usize {
    sockopt::socket_recv_buffer_size(socket).map_or(0, |size| size.saturating_sub(USUAL_RECEIVE_BUFFER))
}

#[cfg(target_os = "linux")]
pub use linux::weigh;
#[cfg(target_os = "linux")]
use linux::{allow_window, unlock_buffers};

#[cfg(target_os = "linux")]
mod linux {
    use std::os::fd::{AsFd, AsRawFd};

    // From asm-generic/socket.h and linux/sock_diag.h.
    const SO_MEMINFO: libc::c_int = 55;
    const SO_BUF_LOCK: libc::c_int = 72;
    const RECEIVED: usize = 0;
    const QUEUED_TO_SEND: usize = 5;

    /// Sandboxed kernels say nothing, and charge nothing.
    pub fn weigh(socket: impl AsFd) -> usize {
        let (mut figures, mut length) = ([0_u32; 6], 24);
        let (socket, buffer) = (socket.as_fd().as_raw_fd(), figures.as_mut_ptr().cast());
        // SAFETY: the kernel writes at most `length` bytes, which is the size of `figures`.
        unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, SO_MEMINFO, buffer, &raw mut length) };
        figures[RECEIVED] as usize + figures[QUEUED_TO_SEND] as usize
    }

    pub fn unlock_buffers(socket: impl AsFd) -> bool {
        set_option(socket, libc::SOL_SOCKET, SO_BUF_LOCK, 0)
    }

    pub fn allow_window(socket: impl AsFd, size: usize) {
        set_option(socket, libc::IPPROTO_TCP, libc::TCP_WINDOW_CLAMP, size.try_into().unwrap_or(i32::MAX));
    }

    fn set_option(socket: impl AsFd, level: libc::c_int, name: libc::c_int, value: i32) -> bool {
        // SAFETY: the kernel reads the four bytes of `value`.
        unsafe { libc::setsockopt(socket.as_fd().as_raw_fd(), level, name, (&raw const value).cast(), 4) == 0 }
    }
}

#[cfg(not(target_os = "linux"))]
pub fn weigh(_socket: impl AsFd) -> usize {
    0
}

#[cfg(not(target_os = "linux"))]
fn unlock_buffers(_socket: impl AsFd) -> bool {
    false
}

#[cfg(not(target_os = "linux"))]
fn allow_window(_socket: impl AsFd, _size: usize) {}
