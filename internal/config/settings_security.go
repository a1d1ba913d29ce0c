package config

import "time"

// StandardAuthorizer is the value of authorizer.class.name that enforces ACLs.
const StandardAuthorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"

const (
	defaultPrincipalBuilder = "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"
	oauthPackage            = "org.apache.kafka.common.security.oauthbearer."
)

// Who may do what.
var (
	authorizerClass = declare(both, "authorizer.class.name", "", oneOf(StandardAuthorizer).orEmpty("to let every client do everything"),
		"Switches ACLs on. Give it to every broker and controller.").emptyByDefault()
	SuperUsers = declare(both, "super.users", "", principals(),
		"The principals that may do everything, whatever the ACLs say. List the nodes' own.").hidden()
	AllowEveryoneIfNoACLFound = declare(both, "allow.everyone.if.no.acl.found", "false", boolean(),
		"Whether a resource that no ACL matches is open to everyone, and not only to super.users.").hidden()
	AuditLogFile = declare(both, "kontiki.audit.log.file", "", anyText("a file"),
		"A file to which the audit log is appended as JSON lines, in place of the node's own log. It is opened for each write, so it can be rotated by renaming. "+
			"Setting it records administrative changes even without an authorizer.")
	AuditLogLevel = declare(both, "kontiki.audit.log.level", "info", oneOf("trace", "debug", "info", "warn", "error"),
		"With info the audit log has administrative changes and denials, and with warn only denials.")
	_ = declare(both, "principal.builder.class", defaultPrincipalBuilder, class(defaultPrincipalBuilder),
		"A principal is the user of the SASL login, or else the subject of the client's certificate, or else ANONYMOUS.").perListener()
	_ = declare(both, providersName, "", list("NAME,...").orEmpty("to use no variables"),
		"The providers of ${NAME:...} variables. Each needs config.providers.NAME.class.").emptyByDefault()
)

// TLS.
var (
	sslProtocol = declare(both, "ssl.protocol", "TLSv1.3", oneOf("TLSv1.3", "TLSv1.2", "TLS"),
		"The newest version of TLS that is offered when dialling.").perListener()
	sslEnabledProtocols = declare(both, "ssl.enabled.protocols", "TLSv1.2,TLSv1.3", listOf("TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1").orEmpty("for the default"),
		"The versions of TLS that may be used. Those before 1.2 never are, as in current Java.").perListener()
	sslCipherSuites = declare(both, "ssl.cipher.suites", "", list("SUITE,...").orEmpty("for Go's choice"),
		"The cipher suites that may be used. If it has any of TLS 1.3, it must have TLS_AES_128_GCM_SHA256.").emptyByDefault().perListener()
	sslKeyStoreType = declare(both, "ssl.keystore.type", JKS, oneOf(JKS, PKCS12, PEM),
		"The format of the key store. JKS and PKCS12 each open the other's files too.").perListener()
	sslKeyStoreLocation = declare(both, "ssl.keystore.location", "", anyText("a file"),
		"The file with this node's key and certificate. New connections use what it holds at the time.").perListener()
	sslKeyStorePassword = declare(both, "ssl.keystore.password", "", password(),
		"The password of a JKS or PKCS12 key store.").perListener()
	sslKeyPassword = declare(both, "ssl.key.password", "", password(),
		"The password of the key: of an encrypted PEM key, or in a store where it differs from the store's.").perListener()
	sslKeyStoreKey = declare(both, "ssl.keystore.key", "", pemText(),
		"The key itself, in place of a file, with ssl.keystore.type=PEM.").perListener()
	sslKeyStoreChain = declare(both, "ssl.keystore.certificate.chain", "", pemText(),
		"The certificate of ssl.keystore.key, followed by those that signed it.").perListener()
	sslTrustStoreType = declare(both, "ssl.truststore.type", JKS, oneOf(JKS, PKCS12, PEM),
		"The format of the trust store. JKS and PKCS12 each open the other's files too.").perListener()
	sslTrustStoreLocation = declare(both, "ssl.truststore.location", "", anyText("a file"),
		"The file with the authorities that are trusted; the system's if not set. New connections use what it holds at the time.").perListener()
	sslTrustStorePassword = declare(both, "ssl.truststore.password", "", password(),
		"The password of a JKS or PKCS12 trust store.").perListener()
	sslTrustStoreCertificates = declare(both, "ssl.truststore.certificates", "", pemText(),
		"The trusted certificates themselves, in place of a file, with ssl.truststore.type=PEM.").perListener()
	sslClientAuth = declare(both, "ssl.client.auth", "none", oneOf("required", "requested", "none"),
		"Whether clients must or may show a certificate. A SASL_SSL listener takes it only with its own prefix.").perListener()
	sslEndpointIdentification = declare(both, "ssl.endpoint.identification.algorithm", "https", oneOf("https").orEmpty("to accept any host name"),
		"Whether the certificate of a node that is dialled must name its host. Who signed it is checked either way.").perListener()
	sslPrincipalRules = declare(both, "ssl.principal.mapping.rules", "DEFAULT", anyText("RULE:pattern/replacement/[LU] or DEFAULT, with commas"),
		"How a certificate's subject becomes a user's name. The first rule that matches counts.").perListener()
	sslAllowDNChanges = declare(both, "ssl.allow.dn.changes", "true", boolean(),
		"Whether a running node takes a new certificate that has another subject.").inKafka("false").perListener()
	sslAllowSANChanges = declare(both, "ssl.allow.san.changes", "true", boolean(),
		"Whether a running node takes a new certificate that lacks a host name of the old one.").inKafka("false").perListener()
	_ = declare(both, "ssl.keymanager.algorithm", "SunX509", oneOf("SunX509", "NewSunX509", "PKIX"),
		"With any of these, the key store's key is used.").perListener()
	_ = declare(both, "ssl.trustmanager.algorithm", "PKIX", oneOf("PKIX", "SunX509"),
		"With either, a certificate must have a valid chain to the trust store.").perListener()
)

// Logins.
var (
	saslEnabledMechanisms = declare(both, "sasl.enabled.mechanisms", kerberos, listOf(mechanismNames...).orEmpty("without a SASL listener"),
		"The mechanisms that a SASL listener accepts. With GSSAPI among them it does not start.").perListener()
	saslInterBrokerMechanism = declare(brokers, "sasl.mechanism.inter.broker.protocol", kerberos, oneOf(mechanismNames...),
		"The mechanism that a broker logs in to other brokers with. GSSAPI is not supported.")
	saslControllerMechanism = declare(both, "sasl.mechanism.controller.protocol", kerberos, oneOf(mechanismNames...),
		"The mechanism that a node logs in to controllers with. GSSAPI is not supported.")
	saslJAASConfig = declare(both, "sasl.jaas.config", "", jaasLine(),
		"The login that this node dials with, and for PLAIN the users that it accepts, as user_NAME=\"PASSWORD\".").perMechanism()
	saslMaxReceiveSize = declare(both, "sasl.server.max.receive.size", "524288", intFrom(1),
		"The size of the largest request before a login.").perListener()
	connectionsMaxReauth = declare(both, "connections.max.reauth.ms", "0", millisFrom(0),
		"How long a login lasts before the client must repeat it or be disconnected; 0 is for ever.").perMechanism()
	failedAuthenticationDelay = declare(both, "connection.failed.authentication.delay.ms", "100", intMillisFrom(0),
		"How long the answer to a failed login is held back.").perListener()
	loginTimeout = declare(both, "kontiki.login.timeout.ms", "10000", intMillisFrom(1),
		"How long a new connection has for its TLS handshake and its login.").perListener()
	saslServerHandler = declare(both, "sasl.server.callback.handler.class", "", class(tokenValidator, plainValidator).orEmpty("for the same"),
		"Tokens are always validated against a JWKS, and PLAIN's passwords against sasl.jaas.config.").perMechanism()
	_ = declare(both, "sasl.login.callback.handler.class", "", class(oauthPackage+"OAuthBearerLoginCallbackHandler").orEmpty("for the same"),
		"Tokens always come from sasl.oauthbearer.token.endpoint.url.").perMechanism()
)

const (
	tokenValidator = oauthPackage + "OAuthBearerValidatorCallbackHandler"
	plainValidator = "org.apache.kafka.common.security.plain.internals.PlainServerCallbackHandler"
)

var mechanismNames = []string{Plain, ScramSHA256, ScramSHA512, OAuthBearer, kerberos}

// OAUTHBEARER (KIP-768, KIP-1139).
var (
	oauthJWKSURL = declare(both, "sasl.oauthbearer.jwks.endpoint.url", "", endpointURL(),
		"Where the keys that sign tokens are published.").perMechanism()
	oauthJWKSRefresh = declare(both, "sasl.oauthbearer.jwks.endpoint.refresh.ms", "3600000", millisFrom(1),
		"How often those keys are fetched again.").perMechanism()
	oauthAudience = declare(both, "sasl.oauthbearer.expected.audience", "", list("AUDIENCE,...").orEmpty("for any"),
		"A token's aud claim must have one of these.").emptyByDefault().perMechanism()
	oauthIssuer = declare(both, "sasl.oauthbearer.expected.issuer", "", anyText("any text"),
		"What a token's iss claim must be.").perMechanism()
	oauthAnyAudience = declare(both, "sasl.oauthbearer.allow.unverified.audience", "false", boolean(),
		"Whether a listener may go without sasl.oauthbearer.expected.audience.").perMechanism()
	oauthAnyIssuer = declare(both, "sasl.oauthbearer.allow.unverified.issuer", "false", boolean(),
		"Whether a listener may go without sasl.oauthbearer.expected.issuer.").perMechanism()
	oauthClockSkew = declare(both, "sasl.oauthbearer.clock.skew.seconds", "30", duration(intFrom(0).syntax, time.Second),
		"How far the issuer's clock may differ from this node's.").perMechanism()
	oauthSubjectClaim = declare(both, "sasl.oauthbearer.sub.claim.name", "sub", anyText("a claim's name"),
		"The claim that holds the user's name.").perMechanism()
	oauthScopeClaim = declare(both, "sasl.oauthbearer.scope.claim.name", "scope", anyText("a claim's name"),
		"The claim that holds the scope.").perMechanism()
	oauthTokenURL = declare(both, "sasl.oauthbearer.token.endpoint.url", "", endpointURL(),
		"Where this node gets the token that it dials with: an endpoint that takes client credentials, or a file with the token.").perMechanism()
	oauthClientID = declare(both, "sasl.oauthbearer.client.credentials.client.id", "", anyText("any text"),
		"The client's ID for that endpoint, in place of clientId in sasl.jaas.config.").perMechanism()
	oauthClientSecret = declare(both, "sasl.oauthbearer.client.credentials.client.secret", "", password(),
		"The client's secret for that endpoint, in place of clientSecret in sasl.jaas.config.").perMechanism()
	oauthScope = declare(both, "sasl.oauthbearer.scope", "", anyText("any text"),
		"The scope to ask that endpoint for, in place of scope in sasl.jaas.config.").perMechanism()
	loginConnectTimeout = declare(both, "sasl.login.connect.timeout.ms", "", intMillisFrom(1),
		"A request for a token may take this and sasl.login.read.timeout.ms together. Each is 5000 if not set.").perMechanism()
	loginReadTimeout = declare(both, "sasl.login.read.timeout.ms", "", intMillisFrom(1),
		"See sasl.login.connect.timeout.ms.").perMechanism()
	_ = declare(both, "sasl.oauthbearer.jwt.retriever.class", oauthPackage+"DefaultJwtRetriever",
		class(oauthPackage+"DefaultJwtRetriever", oauthPackage+"ClientCredentialsJwtRetriever", oauthPackage+"FileJwtRetriever"),
		"With any of these, the scheme of sasl.oauthbearer.token.endpoint.url decides.").perMechanism()
	_ = declare(both, "sasl.oauthbearer.jwt.validator.class", oauthPackage+"DefaultJwtValidator",
		class(oauthPackage+"DefaultJwtValidator", oauthPackage+"BrokerJwtValidator", oauthPackage+"ClientJwtValidator"),
		"With any of these, a listener checks each token's signature and claims.").perMechanism()
)
