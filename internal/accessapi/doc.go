// Package accessapi answers Kafka's requests about ACLs, SCRAM credentials and client quotas, for brokers
// and controllers alike.
//
// Each answer is a pure function of an image and a request. One that changes something returns the
// records, which are to commit together, and the reply to send once they have. Neither keeps a request's
// bytes. Whether the caller may ask, and whether there is an authorizer to have ACLs, are for the API table.
//
// Logins and QuotaRules show what is stored to the parts that enforce it. The only lock is that of Logins, a leaf.
package accessapi
