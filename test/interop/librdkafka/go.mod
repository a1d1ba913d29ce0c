module github.com/kontiki-log/kontiki/test/interop/librdkafka

go 1.26.0
