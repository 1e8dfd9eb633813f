//! The Linux mechanisms behind vfsbox. This crate is given plain data and knows no policy.
#![cfg(target_os = "linux")]
