package api

type rights struct{}
