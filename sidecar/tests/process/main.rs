//! The sidecar as a process on loopback, between real sockets.
#![cfg(test)]

mod access;
mod applications;
mod checks;
mod drain;
mod grpc_go;
mod hooks;
mod http1;
mod http2;
mod limits;
mod restart;
mod rig;
mod startup;
mod tcp;
