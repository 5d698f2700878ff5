//! The sidecar as a process on loopback, between real sockets.
#![cfg(test)]

mod access;
#[cfg(target_os = "linux")]
mod address;
mod applications;
mod checks;
mod clients;
mod deletion;
mod drain;
mod forward;
mod grpc_go;
mod hooks;
mod http1;
mod http2;
mod in_flight;
mod limits;
mod memory;
mod restart;
mod rig;
mod seeing;
mod startup;
mod tcp;
mod transparency;
mod wire;
