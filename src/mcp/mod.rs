//! MCP and language servers: running other people's, and vfsbox's own.

pub mod lsp;
pub mod search;
pub mod wrap;
