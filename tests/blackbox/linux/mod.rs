//! The Linux sandbox itself: its view, the view's server and the launcher.

mod coherence;
mod containment;
mod denies;
mod fidelity;
mod git;
mod kills;
mod lifetime;
mod limits;
mod locks;
mod model;
mod real_work;
mod server;
mod support;
mod terminal;
mod tools;
mod watching;
