//! Tests in real containers, as one program, which links faster than many.

mod batch;
mod cases;
mod faults;
mod images;
mod isolation;
mod library;
mod run;
mod sessions;
