//go:build !linux

package main

func shedIdlePages() {}
