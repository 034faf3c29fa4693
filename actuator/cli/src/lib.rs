//! kubectl plugin that drains nodes with Sluice, explains drains and plans offline.
