//! MCP and language servers: running other people's, and vfsbox's own.

mod answers;
mod lsp;
pub mod search;
pub mod server;
pub mod tools;
pub mod wrap;
