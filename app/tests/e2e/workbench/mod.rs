//! Instructions, skills, the harness, planning, the web and MCP.
