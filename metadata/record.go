package metadata

// Record is one change to an Image. Its kinds are the value types of this package.
type Record interface {
	kind() kind
	applyTo(*builder) error
}

// kind numbers a type of record in the stored encodings. A number is never reused, nor are the gaps filled.
type kind uint16

const (
	kindSetClusterID       kind = 1
	kindSetFeature         kind = 2
	kindSetVoter           kind = 3
	kindRegisterBroker     kind = 4
	kindChangeBroker       kind = 5
	kindSetNodeConfig      kind = 6
	kindCreateTopic        kind = 7
	kindSetTopicConfig     kind = 8
	kindDeleteTopic        kind = 9
	kindSetPartition       kind = 10
	kindReserveProducerIDs kind = 11
	kindSetGroupConfig     kind = 12
	kindSetLease           kind = 13
	kindEndLease           kind = 14
	kindSetRoll            kind = 15
	kindUnregisterBroker   kind = 17
	kindCordonDirectories  kind = 18
	kindSetPlan            kind = 19
	kindRemoveVoter        kind = 20
	kindQueueMoves         kind = 23
	kindDequeueMoves       kind = 24
	kindSetGeneration      kind = 25
	kindSetUnconfirmed     kind = 26
	kindSetOfflineDirs     kind = 28
	kindAddACL             kind = 30
	kindRemoveACL          kind = 31
	kindSetScramCredential kind = 32
	kindSetClientQuota     kind = 33
	kindSetRemote          kind = 34
)

// kinds gives each kind's decoder, and the level of kontiki.metadata.version
// from which every node can read it.
var kinds = map[kind]struct {
	since  int16
	decode func([]byte) ([]Record, error)
}{
	kindSetClusterID:       {1, decodeAs[SetClusterID]},
	kindSetFeature:         {1, decodeAs[SetFeature]},
	kindSetVoter:           {1, decodeAs[SetVoter]},
	kindRegisterBroker:     {1, decodeAs[RegisterBroker]},
	kindChangeBroker:       {1, decodeAs[ChangeBroker]},
	kindSetNodeConfig:      {1, decodeAs[SetNodeConfig]},
	kindCreateTopic:        {1, decodeAs[CreateTopic]},
	kindSetTopicConfig:     {1, decodeAs[SetTopicConfig]},
	kindDeleteTopic:        {1, decodeAs[DeleteTopic]},
	kindSetPartition:       {1, decodePartitionRun},
	kindReserveProducerIDs: {1, decodeAs[ReserveProducerIDs]},
	kindSetGroupConfig:     {1, decodeAs[SetGroupConfig]},
	kindSetLease:           {1, decodeAs[SetLease]},
	kindEndLease:           {1, decodeAs[EndLease]},
	kindSetRoll:            {1, decodeAs[SetRoll]},
	kindUnregisterBroker:   {1, decodeAs[UnregisterBroker]},
	kindCordonDirectories:  {1, decodeAs[CordonDirectories]},
	kindSetPlan:            {1, decodeAs[SetPlan]},
	kindRemoveVoter:        {1, decodeAs[RemoveVoter]},
	kindQueueMoves:         {1, decodeAs[QueueMoves]},
	kindDequeueMoves:       {1, decodeAs[DequeueMoves]},
	kindSetGeneration:      {1, decodeAs[SetGeneration]},
	kindSetUnconfirmed:     {1, decodeAs[SetUnconfirmed]},
	kindSetOfflineDirs:     {1, decodeAs[SetOfflineDirs]},
	kindAddACL:             {1, decodeAs[AddACL]},
	kindRemoveACL:          {1, decodeAs[RemoveACL]},
	kindSetScramCredential: {1, decodeAs[SetScramCredential]},
	kindSetClientQuota:     {1, decodeAs[SetClientQuota]},
	kindSetRemote:          {1, decodeAs[SetRemote]},
}
