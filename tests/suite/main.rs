//! Tests in real containers, as one program, which links faster than many.

mod agent_commands;
mod agent_loop;
mod batch;
mod cases;
mod faults;
mod images;
mod isolation;
mod library;
mod run;
mod sessions;
mod text_browser;
