package main

var controlWorkloads []*workload
