//! A drain outlives its coordinator, and what a deposed one still sends has no effect.

mod failover;
mod late_calls;
mod only_coordinator;
mod slow_api;
mod unseen_ends;
mod zone_budget;
