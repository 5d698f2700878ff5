//! A drain outlives its coordinator, and what a deposed one still sends has no effect.

mod failover;
mod late_calls;
mod slow_api;
