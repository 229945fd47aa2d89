//! Tests in real containers, as one program, which links faster than many.

mod agent_commands;
mod agent_loop;
mod batch;
mod browser;
mod browser_isolation;
mod cases;
mod computer;
mod differential;
mod exec;
mod faults;
mod grading;
mod images;
mod isolation;
mod layout;
mod library;
mod miniwob;
mod released;
mod remedies;
mod run;
mod sessions;
mod stopped_host;
mod text_browser;
mod workspace;
mod workspace_faults;
mod workspace_isolation;
mod workspace_tools;
