//! Network rules, the proxy and stand-in credentials. Each test has a network of its own with no
//! route out, so the "public" hosts in it are servers that the test starts.

mod credentials;
pub mod lab;
mod limits;
mod rules;
mod server;
mod tools;
mod upstream;
