//! Black-box tests: each runs the real binary, in real containers.

mod caches;
mod container;
mod daemon;
mod generated;
mod jobs;
mod index;
mod labels;
mod landing;
mod mcp;
mod network;
mod doctor;
mod labels;
mod landing;
mod oci;
mod pattern;
mod pattern_flows;
mod policy;
mod policy_replay;
mod policy_test;
mod properties;
mod run;
mod recovery;
mod runtimes;
mod support;
mod traces;
