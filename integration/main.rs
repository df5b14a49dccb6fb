//! Black-box tests: each runs the real binary, in real containers.

mod audit;
mod caches;
mod container;
mod daemon;
mod doctor;
mod generated;
mod index;
mod jobs;
mod labels;
mod landing;
mod mcp;
mod network;
mod oci;
mod pattern;
mod pattern_flows;
mod policy;
mod policy_replay;
mod policy_test;
mod properties;
mod recovery;
mod run;
mod runtimes;
mod support;
mod traces;
