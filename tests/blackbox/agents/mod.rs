//! Servers, client configs, the tool server and the library.

mod wrap;
